VENV ?= .venv
BENCHMARKS ?= everything race slow_link screen_size ledger_size log_reading usage_costs inspect_cost compare_cost open_cost
WORKERS ?= 6
# Options for the monkey's runs on the demo and on the lab.
MONKEY_DEMO ?= --runs 100
MONKEY_LAB ?= --runs 20
# Options for the large draw of the zoo.
ZOO ?= --seed 1
# SLURM=26.05 (or 24.11, 20.11) chooses that version over the installed one.
export SLURM
# The pytest markers that choose what `make test` runs. Another Slurm changes only the cluster tests.
ONLY ?= $(if $(SLURM),cluster)
# Where the heavy frameworks and simulators go. The lab's user has to be able to read them.
FRAMEWORKS ?= /opt/svigil-frameworks
SIMULATIONS ?= /opt/svigil-simulations
BIN := $(VENV)/bin
export PYTHONPATH := $(CURDIR)/.dev

.PHONY: demo quick test test-frameworks test-simulations test-mpi lint bench soak monkey zoo record pictures screenshot reference

demo: $(VENV)/.installed
	$(BIN)/svigil demo

quick: $(VENV)/.installed
	$(BIN)/pytest -q -n 3 --dist worksteal -m 'not cluster and not slow'

test: lint
	tests/cluster/lab install
	$(BIN)/pytest -n $(WORKERS) --dist worksteal -m '$(ONLY)'

test-frameworks: $(VENV)/.installed $(FRAMEWORKS)/bin/torchrun
	tests/cluster/lab install
	FRAMEWORKS=$(FRAMEWORKS) $(BIN)/pytest tests/frameworks

test-simulations: $(VENV)/.installed $(SIMULATIONS)/bin/lmp
	tests/cluster/lab install
	SIMULATIONS=$(SIMULATIONS) $(BIN)/pytest -n 3 tests/frameworks/test_simulations.py

test-mpi: $(VENV)/.installed
	LAB_PACKAGES='openmpi-bin libopenmpi-dev python3-mpi4py gfortran gdb' tests/cluster/lab install
	TEST_MPI=1 $(BIN)/pytest tests/mpi

$(FRAMEWORKS)/bin/torchrun:
	micromamba create --yes --quiet --prefix $(FRAMEWORKS) --channel conda-forge python=3.12 pytorch-cpu lightning transformers accelerate tensorboard

$(SIMULATIONS)/bin/lmp:
	micromamba create --yes --quiet --prefix $(SIMULATIONS) --channel conda-forge 'lammps=*=cpu*nompi*' 'gromacs=*=nompi*'

lint: $(VENV)/.installed
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

bench: $(VENV)/.installed
	tests/cluster/lab install
	for name in $(BENCHMARKS); do $(BIN)/python -m tests.benchmarks.$$name || exit; done

monkey: $(VENV)/.installed
	$(BIN)/python -m tests.soak.monkey $(MONKEY_DEMO)

zoo: $(VENV)/.installed
	tests/cluster/lab install
	$(BIN)/python -m tests.zoo $(ZOO)

soak: monkey
	tests/cluster/lab install
	$(BIN)/python -m tests.soak.monkey --lab $(MONKEY_LAB)
	$(BIN)/python -m tests.soak.soak
	$(BIN)/python -m tests.soak.actions
	$(MAKE) zoo

record: $(VENV)/.installed
	for version in $(or $(SLURM),20.11 22.05 24.11 26.05); do SLURM=$$version $(BIN)/python -m tests.tools.record_slurm || exit; done

pictures: $(VENV)/.installed
	REWRITE_PICTURES=1 $(BIN)/pytest -q tests/tui/test_pictures.py

screenshot reference: $(VENV)/.installed
	$(BIN)/python -m tests.tools.$@

$(VENV)/.installed: pyproject.toml
	python3 -m venv $(VENV)
	$(BIN)/pip install --quiet --editable '.[dev]'
	touch $@
