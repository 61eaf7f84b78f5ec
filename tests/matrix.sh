#!/usr/bin/env bash
# Usage: matrix.sh OLDEST_PYTHON NEWEST_PYTHON
# Runs the tests that need no TensorFlow at both ends of what is supported, and
# compares the canonical bytes of all graphs at hand.
set -euo pipefail
cd "$(dirname "$0")/.."
unset CI
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT

try() {
    local bin=$work/$1/bin
    "$2" -m venv "$work/$1"
    "$bin/pip" install --quiet --editable . pytest pytest-xdist "${@:4}"
    "$bin/pip" install --quiet --upgrade "$3" 2>/dev/null  # It may warn that typer is too new.
    echo "== $1: $("$bin/python" --version), $("$bin/pip" freeze | grep -E '^(protobuf|typer|numpy)=' | xargs)"
    "$bin/pytest" -q -rf -n auto --ignore tests/fuzz
    "$bin/python" -m tests.support.digest | tee -a "$work/digests"
}

try oldest "$1" typer==0.28.0 protobuf==5.26.1 grpcio-tools==1.63.0 rich==13.8.0 numpy==1.26.0 \
    ml-dtypes==0.4.0 cramjam==2.8.0 google-crc32c==1.6.0
try newest "$2" 'typer<0.29'
try newest-typer "$2" typer
[ "$(sort -u "$work/digests" | wc -l)" = 1 ] || { echo "The canonical bytes differ." >&2; exit 1; }
