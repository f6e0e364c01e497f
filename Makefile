PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin
# With it, each of the many short processes would compile all that it imports.
unexport PYTHONDONTWRITEBYTECODE

.PHONY: demo test test-slow test-platforms test-windows test-arm lint glossary bench

demo: $(VENV)/.installed
	$(BIN)/tito export --all
	$(BIN)/tito milestone run digits

test: $(VENV)/.installed-dev
	$(BIN)/python -m pytest -q -n auto --dist worksteal --no-skips -m "not slow"

test-slow: $(VENV)/.installed-dev
	$(BIN)/python -m pytest -q -n auto --no-skips -m slow

# Not in CI. With -j2 the two run side by side. The script says which programs it lacks.
test-platforms: test-windows test-arm

test-windows test-arm: test-%: $(VENV)/.installed-dev
	PATH="$(abspath $(BIN)):$$PATH" tests/platforms/emulate.sh $*

lint: $(VENV)/.installed-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/lint-imports
	$(BIN)/mypy

glossary: $(VENV)/.installed
	$(BIN)/python -m tito.site.glossary_page > docs/glossary.md

bench: $(VENV)/.installed-parity $(VENV)/.installed-models $(VENV)/.installed-mpi $(VENV)/.installed-classroom $(VENV)/.installed-serve
	$(BIN)/python -m pip install --quiet llama-cpp-python  # which pip compiles for this processor
	$(BIN)/python benchmarks/against_llama_cpp.py $(if $(TEXT),--text $(TEXT))
	$(BIN)/python benchmarks/exported_gguf.py
	$(BIN)/python benchmarks/lora.py
	$(BIN)/python benchmarks/serving.py
	$(BIN)/python benchmarks/steps.py
	$(BIN)/python benchmarks/steps.py --torch-compile MLP CNN GPT LSTM MobileNet ResNet-18 "*eval mode"
	$(BIN)/python benchmarks/steps.py --numpy MLP CNN GPT
	$(BIN)/python benchmarks/step_costs.py
	$(BIN)/python benchmarks/compiled_chain.py
	$(BIN)/python benchmarks/llama_decode.py $(TEXT)
	$(BIN)/python benchmarks/two_ranks.py
	$(BIN)/python benchmarks/matmul_ladder.py
	$(BIN)/python benchmarks/tokenizer.py $(TEXT)
	$(BIN)/python benchmarks/decode.py
	$(BIN)/python benchmarks/compressed_kernels.py
	$(BIN)/python benchmarks/op_metrics.py
	$(BIN)/python benchmarks/quantized_gpt2.py $(TEXT)
	$(BIN)/python benchmarks/product.py $(TEXT)
	$(BIN)/python benchmarks/backward_depth.py
	$(BIN)/python benchmarks/tito_commands.py
	$(BIN)/python benchmarks/notebook_commands.py
	$(BIN)/python benchmarks/grading.py
	$(BIN)/python benchmarks/copying.py
	$(BIN)/python benchmarks/publish.py

$(BIN)/python:
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11) and "Python 3.11 or newer is needed: try make PYTHON=python3.11")'
	$(PYTHON) -m venv $(VENV)

$(VENV)/.installed: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install --quiet -e .
	touch $@

# uv fetches these many packages several times faster. If it cannot, pip still does.
$(VENV)/.installed-dev: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install --quiet uv
	-$(BIN)/uv pip install --quiet --python $(BIN)/python -r pyproject.toml --extra dev
	$(BIN)/python -m pip install --quiet -e ".[dev]"
	touch $@

# One stamp for each other extra, such as .installed-parity
$(VENV)/.installed-%: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install --quiet -e ".[$*]"
	touch $@
