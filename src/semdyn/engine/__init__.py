"""The engine: the maths of learning, the back ends that run it, and training on top of them."""
