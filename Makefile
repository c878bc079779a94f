# birdclef.toml holds the commands' defaults. Pass anything else as ARGS: make train ARGS="standard --out runs/a"
PYTHON ?= python3
BIN := .venv/bin
UV := .uv/bin/uv

.PHONY: .venv demo test lint train plan dry-run submit probe bench lock

.venv: .venv/installed

# uv finds the Python of .python-version, or else fetches it.
.venv/installed: .python-version pyproject.toml requirements.lock | $(UV)
	$(BIN)/python --version 2>/dev/null | grep -qF " $$(cat .python-version)." || $(UV) venv --quiet --clear .venv
	$(UV) pip install --quiet --python $(BIN)/python --requirements requirements.lock --editable .
	touch $@

$(UV):
	$(PYTHON) -m venv .uv && .uv/bin/python -m pip install --quiet uv

demo train plan dry-run submit: .venv
	$(BIN)/birdclef $@ $(ARGS)

probe: .venv
	$(BIN)/birdclef probe $(or $(ARGS),run)

test: .venv
	CUDA_VISIBLE_DEVICES= OMP_NUM_THREADS=1 $(BIN)/pytest --numprocesses 2 --dist loadfile $(ARGS)

lint: .venv
	$(BIN)/ruff check . && $(BIN)/ruff format --check .
	$(BIN)/mypy && $(BIN)/lint-imports
	$(BIN)/mypy --python-version 3.12 kit/runtime submission  # these run on Kaggle

bench: .venv
	$(BIN)/python -m bench $(ARGS)

lock: $(UV)
	$(UV) pip compile --quiet pyproject.toml --all-extras --universal --upgrade --no-annotate \
		--python-version $$(cat .python-version) --custom-compile-command "make lock" --output-file requirements.lock
