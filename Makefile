PYTHON ?= python3
BIN := .venv/$(if $(filter Windows_NT,$(OS)),Scripts,bin)
# The tests start many processes, which would each compile the package again.
unexport PYTHONDONTWRITEBYTECODE

.PHONY: train test test-learning venv benchmark platforms

# Pass flags as in: make train ARGS="--set training.minutes=5"
train: venv
	$(BIN)/python train.py $(ARGS)

test: .venv/requirements-dev.installed
	$(BIN)/python -m ruff check .
	$(BIN)/python -m ruff format --check .
	$(BIN)/lint-imports --no-cache --no-logo
	$(BIN)/python -m mypy
	$(BIN)/python -m pytest -q -n 2 --dist worksteal -m "not learning" $(ARGS)

# The tests that train until a return is reached.
test-learning: .venv/requirements-dev.installed
	$(BIN)/python -m pytest -q -n 2 --dist worksteal -m learning $(ARGS)

benchmark: .venv/benchmarks/requirements.installed
	$(BIN)/python -m benchmarks.peers $(ARGS)

# Under Wine and ARM emulation, and installed by pip. Choose as in: make platforms ARGS="--on windows --steps resume"
platforms: .venv/requirements.installed
	$(BIN)/python -m platforms $(ARGS)

venv: .venv/requirements.installed

.venv/pyvenv.cfg:
	$(PYTHON) -m venv .venv

# A stamp for each requirements file, so that editing one installs it again.
.venv/%.installed: %.txt requirements.txt | .venv/pyvenv.cfg
	$(BIN)/python -m pip install -r $<
	@mkdir -p $(@D) && touch $@
