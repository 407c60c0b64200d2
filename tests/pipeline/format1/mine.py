def halfway(loss):
    return loss[len(loss) // 2]
