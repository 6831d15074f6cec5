PYTHON ?= python$(shell cat .python-version)
BIN := .venv/bin
READY := .venv/.ready

.PHONY: install demo test test-slow gpu rllib benchmarks

install: $(READY)

$(READY): pyproject.toml constraints.txt
	test -x $(BIN)/python || $(PYTHON) -m venv .venv
	$(BIN)/python -m pip install --quiet --no-compile --constraint constraints.txt --editable '.[dev]'
	touch $@

demo: $(READY)
	$(BIN)/marl-security train demo

test: $(READY)
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/pytest --numprocesses 2 --dist loadfile

test-slow: $(READY)
	$(BIN)/pytest -m slow

gpu:
	test -x .venv-gpu/bin/python || $(PYTHON) -m venv .venv-gpu
	.venv-gpu/bin/python -m pip install --quiet pytest hypothesis --editable '.[cuda]'
	.venv-gpu/bin/pytest -m '' tests/test_cuda.py
	.venv-gpu/bin/python -m benchmarks gpu

rllib:
	test -x .venv-rllib/bin/python || $(PYTHON) -m venv .venv-rllib
	.venv-rllib/bin/python -m pip install --quiet pytest hypothesis --editable '.[rllib]'
	.venv-rllib/bin/pytest -m slow tests/test_export.py
	.venv-rllib/bin/python -m benchmarks rllib

benchmarks: $(READY)
	$(BIN)/python -m pip install --quiet --constraint constraints.txt stable-baselines3==2.9.2
	test -x .venv-peers/bin/python || $(PYTHON) -m venv .venv-peers
	.venv-peers/bin/python -m pip install --quiet jaxmarl==0.2.0 LiteEFG==1.0.0
	$(BIN)/python -m benchmarks $(ONLY)
