# conda env create -f envs/cpu.yaml && conda activate semdyn && pip install --no-deps .
name: semdyn
channels:
  - conda-forge
  - nodefaults
dependencies:
  - python=3.11
  - pip
  - pytorch-cpu=2.13.0 # the pin in requirements.txt, without the CUDA libraries
  - pip:
      - -r requirements.txt
