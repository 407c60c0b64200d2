# What `semdyn reproduce --full` lays over each sweep file here, written as for `--set`.
# Every axis keeps the values of the quick run, so that its runs are reused.
stages:
  - seeds=256
  - eps0=[1e-4, 1e-6, 1e-8, 1e-12, 1e-16, 1e-24, 1e-32, 1e-48, 1e-64, 1e-80, 1e-100]
four_items: [seeds=512]
tree: [seeds=256]
levels: [seeds=4096]
typicality: [seeds=512]
threshold:
  - seeds=128
  - n_items=[100, 200, 400, 1600, 3200]
  - coherence=[0.25, 0.5, 0.75, 0.9, 1, 1.1, 1.25, 1.5, 1.75, 2, 2.5, 3, 3.5, 4, 4.5, 5]
basic_level:
  - seeds=256
  - similarity.1=[0.1, 0.125, 0.15, 0.175, 0.2, 0.25, 0.3, 0.35, 0.4, 0.425, 0.45, 0.475, 0.5]
forms: [seeds=256]
starts:
  - seeds=256
  - eps0=[1e-8, 1e-7, 1e-6, 1e-5, 1e-4, 1e-3, 1e-2, 0.1, 0.3, 1, 2, 4]
