#!/bin/sh
# Installs this clone into the environment at $1, which has torch, and compiles the kernels there.
set -eu
prefix=$1
image=$(dirname "$0")

pins=$(mktemp)
grep -v '^torch==' constraints.txt >"$pins"
"$prefix/bin/python" -m pip install --quiet --no-cache-dir --root-user-action ignore \
  --constraint "$pins" '.[registry,s3]'

install -D "$image/launch.sh" "$prefix/launch/oddedge"
install -m 644 "$image/processor.sh" "$prefix/launch"
. "$image/processor.sh"
NUMBA_CACHE_DIR="$prefix/kernels" "$prefix/bin/python" -I "$image/compile_kernels.py"
chmod -R a+rX "$prefix/kernels"
rm "$pins"
