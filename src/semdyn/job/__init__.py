"""One job: table → train → measure → shard, with checkpoints on the way."""
