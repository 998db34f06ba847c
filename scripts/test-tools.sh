#!/bin/sh
# Install what only the tests need. A test whose tool is missing is skipped, and says so.
set -u

scripts/apt-install.sh chromium tshark frr graphviz etcd-server slurmctld slurmd slurm-client

# PyTorch is optional for users, and its build depends on the machine, so it is not locked.
if ! .venv/bin/pip show --quiet torch 2>/dev/null; then
    echo "Installing PyTorch into .venv/, to test the DDP hook"
    .venv/bin/pip install --quiet torch==2.13.0
fi
# These two judge how we read models and what we advise. Both need PyTorch, so they follow it.
if ! .venv/bin/pip show --quiet transformers 2>/dev/null; then
    echo "Installing transformers into .venv/, to check parameter counts"
    .venv/bin/pip install --quiet transformers==5.27.1
fi
# It asks for Python 3.12. tests/support/megatron.py supplies the one name that 3.11 lacks.
if ! .venv/bin/pip show --quiet megatron-core 2>/dev/null; then
    echo "Installing megatron-core into .venv/, to check Megatron's arguments"
    .venv/bin/pip install --quiet --no-deps --ignore-requires-python megatron-core==0.19.2
fi

if ! command -v grpcurl >/dev/null && [ ! -d .tools/grpcurl ] && command -v micromamba >/dev/null; then
    echo "Installing grpcurl from conda-forge into .tools/"
    micromamba create --yes --quiet --prefix "$PWD/.tools/grpcurl" --channel conda-forge grpcurl
fi
# Installing Debian's package would start a Prometheus server, so it is only unpacked.
if ! command -v promtool >/dev/null && [ ! -x .tools/bin/promtool ] && command -v apt-get >/dev/null; then
    echo "Unpacking promtool from Debian's prometheus package into .tools/"
    unpacked=$(mktemp -d)
    mkdir -p .tools/bin
    (cd "$unpacked" && apt-get download -qq prometheus && dpkg -x prometheus_*.deb .) \
        && cp "$unpacked/usr/bin/promtool" .tools/bin/
    rm -r "$unpacked"
fi
exit 0
