channels: [conda-forge, nodefaults]
dependencies:
  - python=3.11
  - pip
  - pytorch=2.13.*=cpu_generic*
