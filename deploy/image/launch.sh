#!/bin/sh
# The image's `oddedge`: the real command, on the kernels that were compiled with the image.
set -eu
prefix=$(dirname "$(dirname "$0")")

. "$prefix/launch/processor.sh"
# numba refuses a cache that it cannot write to, as on a read-only root.
export NUMBA_CACHE_DIR="${TMPDIR:-/tmp}/oddedge-kernels-$(id -u)"
if [ ! -d "$NUMBA_CACHE_DIR" ] && ! cp -R "$prefix/kernels" "$NUMBA_CACHE_DIR"; then
  echo "oddedge: the image needs a writable ${TMPDIR:-/tmp}. Mount one, as with --tmpfs" >&2
  exit 1
fi
exec "$prefix/bin/oddedge" "$@"
