"""The paper's twelve claims, each judged on trained networks. See docs/findings/reproduction.md."""
