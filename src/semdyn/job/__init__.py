"""One job: draw the tables, train, measure and write a shard, with checkpoints on the way.

Start reading at `runner.run_shard`, which drives a `work.ShardWork` step by step.
"""
