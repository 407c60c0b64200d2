"""Decides what is left of a sweep and cuts it into shards, from the sweep and its store alone.

`plan.make_plan` finds the missing runs. `families` joins those that share phases, `pieces` prices
them with the model in `cost`, `placement` chooses their device, and `cutting` packs them into
shards.
"""
