import numpy as np


def noisy_blocks(rng, n_items=6, noise=0.1):
    blocks = np.kron(np.eye(3), np.ones((n_items // 3, 3)))
    return blocks + noise * rng.normal(size=blocks.shape)


def patterns(seed):
    from semdyn.data import Table

    rng = np.random.default_rng(seed)
    return Table(rng.normal(size=(5, 4)), inputs=rng.normal(size=(5, 3)))


def time_to_fit(time, loss, share=0.5):
    return time[np.argmax(loss < share * loss[0])]


def everything(table, predictions, singular_value, analyzers, synthesizers, strength, w1, w2, seed):
    return {
        "error": np.sum((table - predictions) ** 2) + seed,
        "top": singular_value[0] * np.sum(analyzers[:, 0]) * np.sum(synthesizers[:, 0]),
        "norm": ("snapshot", np.sum(w1**2, axis=(1, 2)) + np.sum(w2**2, axis=(1, 2))),
        "share": (("snapshot", "mode"), strength / singular_value[0]),
    }
