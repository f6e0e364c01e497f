"""PyTorch's `utils.tensorboard`. tensorboardX writes the files that TensorBoard reads."""

import json
import os
import time
import warnings
from contextlib import AbstractContextManager
from importlib import import_module
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import numpy as np

from tinytorch._support.base.installing import install_command


class SummaryWriter(AbstractContextManager["SummaryWriter"]):
    """tensorboardX's writer, if that is installed. If not, numbers and text go to `log.jsonl`."""

    def __new__(cls, log_dir: Any = None, comment: str = "", **options: Any) -> Any:
        if not find_spec("tensorboardX"):
            return super().__new__(cls)
        folder = log_dir and os.fspath(log_dir)
        writer = import_module("tensorboardX").SummaryWriter(folder, comment, **options)
        writer.add_graph = cls.add_graph  # its own needs PyTorch's tracer
        return writer

    def __init__(self, log_dir: Any = None, comment: str = "", **options: Any) -> None:
        self.log_dir = os.fspath(log_dir or Path("runs", time.strftime("%b%d_%H-%M-%S") + comment))
        os.makedirs(self.log_dir, exist_ok=True)
        self._path = Path(self.log_dir, "log.jsonl")
        advice = f"for TensorBoard's own files, run {install_command('tensorboardX')}"
        warnings.warn(f"logging to {self._path}: {advice}", stacklevel=2)

    def _write(self, tag: str, value: float | str, step: Any) -> None:
        row = {"time": time.time(), "step": step, "tag": tag, "value": value}
        with self._path.open("a", encoding="utf-8") as file:
            print(json.dumps(row, default=int), file=file)

    def add_text(self, tag: str, text_string: str, global_step: Any = None) -> None:
        """Log a text."""
        self._write(tag, text_string, global_step)

    def add_scalar(self, tag: str, scalar_value: Any, global_step: Any = None) -> None:
        """Log a number, or an array or a tensor that holds one."""
        self._write(tag, float(np.asarray(scalar_value).item()), global_step)

    def add_scalars(self, main_tag: str, tag_scalar_dict: Any, global_step: Any = None) -> None:
        """Log each number."""
        for tag, value in tag_scalar_dict.items():
            self.add_scalar(f"{main_tag}/{tag}", value, global_step)

    @staticmethod
    def add_graph(*model_and_inputs: Any, **options: Any) -> None:
        """Warn that the log will have no diagram of the model."""
        warnings.warn("add_graph draws nothing here: print(model) lists the layers", stacklevel=2)

    def close(self) -> None:
        """There is nothing left to write, since each line is written at once."""

    flush = close

    def __exit__(self, *exception: object) -> None:
        pass

    def __getattr__(self, name: str) -> Any:
        advice = f"For more than numbers and text, run {install_command('tensorboardX')}"
        raise AttributeError(f"this SummaryWriter has no {name!r}. {advice}")
