# birdclef.toml holds the commands' defaults. Pass anything else as ARGS: make train ARGS="standard --out runs/a"
PYTHON ?= python3
BIN := .venv/bin

.PHONY: demo test lint train plan dry-run submit probe bench lock

.venv: pyproject.toml requirements.lock
	test -x $(BIN)/uv || ($(PYTHON) -m venv .venv && $(BIN)/python -m pip install --quiet uv)
	$(BIN)/uv pip install --quiet --python $(BIN)/python --requirements requirements.lock --editable .
	touch .venv

demo train plan dry-run submit: .venv
	$(BIN)/birdclef $@ $(ARGS)

probe: .venv
	$(BIN)/birdclef probe $(or $(ARGS),run)

test: .venv
	CUDA_VISIBLE_DEVICES= OMP_NUM_THREADS=1 $(BIN)/pytest --numprocesses 2 --dist loadfile $(ARGS)

lint: .venv
	$(BIN)/ruff check . && $(BIN)/ruff format --check .
	$(BIN)/mypy && $(BIN)/lint-imports

bench: .venv
	$(BIN)/python -m bench $(ARGS)

lock:
	$(BIN)/uv pip compile --quiet pyproject.toml --all-extras --universal --python-version 3.11 --no-annotate \
		--custom-compile-command "make lock" --output-file requirements.lock
