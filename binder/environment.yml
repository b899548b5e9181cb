# Binder has no GPU, and pip's default PyTorch brings gigabytes of CUDA libraries.
channels:
  - conda-forge
dependencies:
  - python=3.11
  - pytorch-cpu>=2.6
  - pip
