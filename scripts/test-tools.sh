#!/bin/sh
# Install what only the tests need. A test whose tool is missing is skipped, and says so.
set -u

scripts/apt-install.sh chromium tshark frr graphviz etcd-server slurmctld slurmd slurm-client \
    qemu-system-x86 perftest ibverbs-providers libibverbs-dev socat kmod gcc

# The RDMA guests' kernel is downloaded once. Package lists that are out of date name one that is gone.
kernel='from aidc_lab.guests.image import kernel; kernel()'
.venv/bin/python -c "$kernel" 2>/dev/null || { apt-get update -qq; .venv/bin/python -c "$kernel"; }

# PyTorch is optional for users, and its build depends on the machine, so it is not locked.
if ! .venv/bin/pip show --quiet torch 2>/dev/null; then
    echo "Installing PyTorch into .venv/, to test the DDP hook"
    .venv/bin/pip install --quiet torch==2.13.0
fi
# It asks for Python 3.12. tests/support/megatron.py supplies the one name that 3.11 lacks.
if ! .venv/bin/pip show --quiet megatron-core 2>/dev/null; then
    echo "Installing megatron-core into .venv/, to judge the advised arguments"
    .venv/bin/pip install --quiet --no-deps --ignore-requires-python megatron-core==0.19.2
    .venv/bin/pip install --quiet einops==0.8.2
fi
if ! .venv/bin/pip show --quiet transformers 2>/dev/null; then
    echo "Installing transformers into .venv/, to judge the parameter counts"
    .venv/bin/pip install --quiet transformers==5.27.1
fi

if ! command -v grpcurl >/dev/null && [ ! -d .tools/grpcurl ] && command -v micromamba >/dev/null; then
    echo "Installing grpcurl from conda-forge into .tools/"
    micromamba create --yes --quiet --prefix "$PWD/.tools/grpcurl" --channel conda-forge grpcurl
fi

# unpack PACKAGE PROGRAM...: take programs from a Debian package whose installation would start a server.
unpack() {
    package=$1
    shift
    if command -v "$1" >/dev/null || [ -x ".tools/bin/$1" ] || ! command -v apt-get >/dev/null; then
        return
    fi
    echo "Unpacking $* from Debian's $package package into .tools/"
    unpacked=$(mktemp -d)
    mkdir -p .tools/bin
    (cd "$unpacked" && apt-get download -qq "$package" && dpkg -x ./*.deb .) \
        && for program in "$@"; do cp "$unpacked/usr/bin/$program" .tools/bin/; done
    rm -r "$unpacked"
}
unpack prometheus promtool
unpack gobgpd gobgpd gobgp
exit 0
