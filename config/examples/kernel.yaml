# Why do embeddings put the months on a circle, and the years on a curve? (Karkada et al. 2026)
data:
  model: kernel
  n_items: 12
  topology: [ring, chain] # Fourier pairs, which are learned together; or single waves
  rho: [0.2, 0.35, 0.5, 0.65, 0.8] # how alike neighbours are
network: {module: tied, hidden: 5, eps0: [1e-2, 1e-4, 1e-8, 1e-16]}
record: {modes: 5, snapshots: 200}
seeds: 4
