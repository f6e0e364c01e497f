import subprocess
import sys

import numpy as np
import pytest

import tinytorch as torch


def test_a_dtype_can_stand_for_numpys():
    dtype, numpys = torch.ones(1).dtype, np.dtype("float32")
    assert dtype == numpys and numpys == dtype and dtype == np.float32 and dtype == "float32"
    assert dtype != np.float64 and torch.float64 not in (None, "text", torch.int64)
    assert {numpys: 1}[dtype] == {dtype: 1}[numpys] == 1
    assert isinstance(dtype, np.dtype) and np.issubdtype(dtype, np.floating)
    assert np.zeros(1, dtype).dtype == np.result_type(dtype, torch.int8) == numpys
    assert (str(dtype), dtype.name, dtype.type) == ("float32", "float32", np.float32)
    assert np.finfo(dtype).eps == torch.finfo(dtype).eps


def test_ml_dtypes_is_imported_only_for_bfloat16():
    code = "import sys, tinytorch as t; (t.ones(2).half() * 2).sum(); t.LongTensor(1)\n"
    code += "import tinytorch._support.training.pytorch_files; print('ml_dtypes' in sys.modules)"
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "False"


def test_a_memory_format_changes_no_value():
    x = torch.rand(2, 3, 4, 5)
    for y in (x.to(memory_format=torch.channels_last), x.contiguous(torch.channels_last)):
        assert torch.equal(x, y)
    assert x.permute(0, 3, 1, 2).is_contiguous(memory_format=torch.channels_last)
    assert x.to("cpu", non_blocking=True) is x.pin_memory() is x
    assert x.to(copy=True).data_ptr() != x.data_ptr() == x[1].untyped_storage().data_ptr()
    with pytest.raises(ValueError, match="not 'sparse'"):
        torch.zeros(1, layout="sparse")


def test_print_options():
    try:
        torch.set_printoptions(precision=1, sci_mode=False)
        assert repr(torch.Tensor([1e-9, 1.26])) == "Tensor([0. , 1.3])"
    finally:
        torch.set_printoptions(profile="default")
    assert repr(torch.Tensor([1.26]).bfloat16()) == "Tensor([1.2578], dtype=bfloat16)"
