# What `semdyn study NAME --full` lays over each sweep file here, written as for `--set`.
# Every axis keeps the values of the quick size, so that its runs are reused.
decoupling:
  - seeds=256
  - similarity.0=[0.05, 0.1, 0.15, 0.2, 0.25, 0.3, 0.35, 0.4, 0.45, 0.5, 0.55, 0.6, 0.65, 0.7, 0.75]
  - init_std=[1e-2, 1e-3, 1e-4, 1e-5, 1e-6, 1e-7, 1e-8, 1e-9, 1e-10, 1e-11, 1e-12, 1e-14, 1e-16,
    1e-20, 1e-24, 1e-28, 1e-32]
schedule:
  - seeds=512
  - hidden=[7, 8, 12, 16, 24, 32, 48, 64]
  - eps0=[1e-6, 1e-5, 1e-4, 1e-3, 1e-2, 0.02, 0.03, 0.05, 0.1, 0.2, 0.3, 0.5, 1]
ring:
  - seeds=2048
  - hidden=[3, 4, 6, 8, 12, 16, 32, 64, 128, 256, 512, 1024]
  - eps0=[1e-2, 1e-3, 1e-4, 1e-6, 1e-8, 1e-12, 1e-16, 1e-24, 1e-32, 1e-48, 1e-64]
stages:
  - seeds=512
  - eps0=[1e-12, 1e-10, 1e-8, 1e-7, 5e-7, 1e-6, 1.5e-6, 2e-6, 2.5e-6, 3e-6, 3.5e-6, 4e-6, 1e-5, 1e-4,
    1e-3, 1e-2]
  - refine.max_runs=400000
