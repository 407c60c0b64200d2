# conda env create -f envs/cuda.yaml && conda activate semdyn-cuda && pip install --no-deps .
# On Linux, PyPI's torch brings its own CUDA libraries. The nodes need only NVIDIA's driver.
name: semdyn-cuda
channels:
  - conda-forge
  - nodefaults
dependencies:
  - python=3.11
  - pip
  - pip:
      - -r requirements.txt
      - cuda-bindings==13.0.3
