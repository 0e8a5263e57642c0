# The interpreter, as a version or a path. uv finds it, or downloads it.
PYTHON ?= $(shell cat .python-version)
UV ?= $(or $(shell command -v uv),.uv/bin/uv)
CORPUS ?= europarl-en.txt.xz
BENCHMARK ?= deepsc-test.txt
OUT ?= runs/europarl
BIN := .venv/bin
PLOT := $(BIN)/deepssc plot "$(OUT)" --force --condition default
PAPER := --scheme no-phase2 --scheme deepssc+uncapped --scheme integrated+uncapped
INSTALL := "$(UV)" pip install --quiet --python $(BIN)/python --constraints constraints.txt
VERSION_CHECK := -c 'import sys; sys.exit(sys.version_info < (3, 14))'
# uv compiles no bytecode, so the first import of each module must be allowed to cache it.
unexport PYTHONDONTWRITEBYTECODE

.PHONY: run test test-slow lint models soak bench results install lock

run: install
	@$(BIN)/deepssc run $(ARGS)

# The workers share cores, so their idle threads must not spin.
test: lint models
	OMP_WAIT_POLICY=PASSIVE $(BIN)/pytest --numprocesses 4 --dist loadfile -m "not slow" $(ARGS)

test-slow: models
	OMP_WAIT_POLICY=PASSIVE $(BIN)/pytest --numprocesses 2 -m slow $(ARGS)

models: .venv/dev
	$(BIN)/python tests/support/fetch_models.py

lint: .venv/dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

soak: .venv/dev
	$(BIN)/python tests/support/faults.py $(ARGS)

bench: .venv/dev
	$(BIN)/python benchmarks/compare.py $(ARGS)
	$(BIN)/python benchmarks/bayes.py

# docs/results.md says what the files CORPUS and BENCHMARK hold.
results: .venv/dev
	$(BIN)/deepssc run docs/results/europarl.toml --out "$(OUT)" \
		--set corpus.source="$(CORPUS)" --set corpus.benchmark_source="$(BENCHMARK)"
	cp "$(OUT)/results.csv" docs/results/europarl.csv
	$(PLOT) $(PAPER) --receiver bob --receiver papers-eve --out docs/results/bleu.png
	$(PLOT) $(PAPER) --receiver papers-eve --receiver strongest --metric sbleu1 \
		--out docs/results/sbleu.png
	cp "$(OUT)/figures/summary.png" docs/results

install: .venv/base

# Pins the latest release of each library, for every platform.
lock: | $(filter .uv/%,$(UV))
	"$(UV)" pip compile --quiet --upgrade --universal --no-annotate --extra dev \
		--custom-compile-command 'make lock' --output-file constraints.txt pyproject.toml

# Runs outside this directory, where a version manager would reject a missing .python-version.
.uv/bin/uv:
	@echo "uv is not on PATH; installing it into .uv"
	@(cd / && python3 -m venv --clear "$(CURDIR)/.uv") && .uv/bin/pip install --quiet uv || { \
		echo "Cannot install uv with python3 and pip. Install it as described at"; \
		echo "https://docs.astral.sh/uv/getting-started/installation/ and run make again."; exit 2; } >&2

# An environment with an unsupported interpreter is recreated.
ifneq ($(shell $(BIN)/python $(VERSION_CHECK) 2>/dev/null && echo yes),yes)
.PHONY: .venv/made
endif
.venv/made: | $(filter .uv/%,$(UV))
	@"$(UV)" venv --quiet --clear --seed --no-project --python "$(PYTHON)" .venv \
		&& $(BIN)/python $(VERSION_CHECK) || { \
		echo "deepssc needs Python 3.14, and PYTHON=$(PYTHON) does not provide it."; \
		echo "Install it with '$(UV) python install 3.14' or from https://www.python.org/downloads/,"; \
		echo "or give its path, as in: make run PYTHON=/usr/local/bin/python3.14"; exit 2; } >&2
	@touch $@

define install_torch
@echo "Installing into .venv. On Linux, PyPI's torch includes CUDA and takes over 5 GB;"
@echo "the README shows how to get the CPU-only build."
$(if $(TORCH_INDEX),$(INSTALL) --no-deps --index-url "$(TORCH_INDEX)" torch)
endef

.venv/base: pyproject.toml constraints.txt .venv/made | $(filter .uv/%,$(UV))
	$(install_torch)
	$(INSTALL) --editable .
	@touch $@

.venv/dev: pyproject.toml constraints.txt .venv/made | $(filter .uv/%,$(UV))
	$(install_torch)
	$(INSTALL) --editable '.[dev]'
	@touch $@ .venv/base
