"""Our CUDA kernels against cuBLAS and cuDNN through PyTorch. It needs an NVIDIA GPU."""

from results import record

from tinytorch.benchmarking.operators import sweep, time_conv_transpose2d
from tinytorch.optimization.gpu import has_gpu

OPS = ["add", "sum_inner", "sum_outer", "softmax", "matmul", "conv2d"]
ENGINES = ["cuda", "torch"]

if __name__ == "__main__":
    if not has_gpu():
        raise SystemExit("There is no GPU, and the simulator's time would say nothing of one.")
    for row in sweep(OPS, [512, 4096], engines=ENGINES, dtypes=["float32"], device="cuda").rows:
        name = f"{row['op']} of {row['shape']} on {row['engine']}"
        record("gpu", name, {"Time (ms)": 1e3 * row["seconds"]})
    for engine in ENGINES:
        seconds = time_conv_transpose2d(32, 64, 28, 28, 32, 4, 1, 2, engine=engine, device="cuda")
        record("gpu", f"conv_transpose2d on {engine}", {"Time (ms)": 1e3 * seconds})
