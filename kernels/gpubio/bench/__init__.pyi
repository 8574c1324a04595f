from .measuring import curves, overtakes, recorded, workloads

__all__ = ["curves", "overtakes", "recorded", "workloads"]
