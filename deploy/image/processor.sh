# numba keys its cache by processor, and the builder's is seldom the one that runs the image.
# So compile for a family. Kernels without AVX2 are much slower, and nearly every x86 server has it.
export NUMBA_CPU_NAME=generic NUMBA_CPU_FEATURES=
if grep -qsw avx2 /proc/cpuinfo; then
  NUMBA_CPU_NAME=x86-64-v3
fi
