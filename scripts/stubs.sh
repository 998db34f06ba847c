#!/bin/sh
# Generate the gRPC stubs from proto/, or with --check fail if they are not current.
set -eu
PATH=$PWD/.venv/bin:$PATH

protoc() { python -m grpc_tools.protoc --proto_path=proto "$@"; }

generate() {
    protoc --python_out="$1" --mypy_out=quiet:"$1" proto/aidc/v1/*.proto
    grep -l '^service ' proto/aidc/v1/*.proto | while read -r file; do
        protoc --grpc_python_out="$1" --mypy_grpc_out=quiet:"$1" "$file"
    done
}

# These are no part of aidc's public API, so their messages lie beside the code that uses them.
gnmi=aidc_controller/southbound/gnmi
sites=aidc_controller/sites
generate_private() {
    protoc --proto_path=controller --python_out="$1" --mypy_out=quiet:"$1" \
        "controller/$gnmi/messages.proto" "controller/$sites/site.proto"
    protoc --proto_path=controller --grpc_python_out="$1" --mypy_grpc_out=quiet:"$1" \
        "controller/$sites/site.proto"
}

if [ "${1-}" = --check ]; then
    fresh=$(mktemp -d)
    trap 'rm -r "$fresh"' EXIT
    generate "$fresh"
    generate_private "$fresh"
    diff --recursive --brief --exclude=__init__.py --exclude=__pycache__ \
        "$fresh/aidc/v1" core/aidc/v1 \
        && diff --brief --to-file="controller/$gnmi" "$fresh/$gnmi"/* \
        && diff --brief --to-file="controller/$sites" "$fresh/$sites"/* \
        || { echo "The stubs are stale: run make stubs" >&2; exit 1; }
else
    rm -f core/aidc/v1/*_pb2*
    generate core
    generate_private controller
fi
