# Every target makes its own virtual environment under .venvs/ and installs what it needs.
PYTHON ?= python3
VENVS := .venvs
CORE_SOURCES := $(wildcard t7fast/*/*.pyx t7fast/*/*.pxd t7fast/*/*.h) setup.py
COMPILED_MODULES := $(subst /,.,$(basename $(wildcard t7fast/*/*.pyx)))
FUZZ_SECONDS ?= 1200

.PHONY: demo test lint bench bench-quick test-sanitizers test-wheels test-windows fuzz clean
.SECONDARY:

demo: $(VENVS)/demo/.installed
	$(VENVS)/demo/bin/t7fast ls fixtures/train.t7
	$(VENVS)/demo/bin/python docs/examples/demo.py fixtures/train.t7

test: $(VENVS)/dev/.installed
	$(VENVS)/dev/bin/pytest $(PYTEST_ARGS)

lint: $(VENVS)/dev/.installed
	$(VENVS)/dev/bin/ruff check .
	$(VENVS)/dev/bin/ruff format --check .
	PATH="$(VENVS)/dev/bin:$$PATH" cython-lint t7fast/*/*.pyx t7fast/*/*.pxd
	$(VENVS)/dev/bin/mypy
	$(VENVS)/dev/bin/python -m mypy.stubtest --mypy-config-file pyproject.toml $(COMPILED_MODULES)

bench: $(VENVS)/dev/.installed
	$(VENVS)/dev/bin/pytest bench -q $(BENCH_ARGS)

bench-quick:
	$(MAKE) bench BENCH_ARGS="--quick --chart build/quick-chart.svg"

test-wheels: $(VENVS)/tools/.installed
	.ci/wheels $(VENVS)/tools

test-windows: $(VENVS)/tools/.installed
	.ci/windows $(VENVS)/tools $(PYTEST_ARGS)

test-sanitizers: $(VENVS)/tools/.installed
	.ci/sanitize $(VENVS)/tools test

fuzz: $(VENVS)/tools/.installed
	.ci/sanitize $(VENVS)/tools fuzz $(FUZZ_SECONDS)

clean:
	rm -rf $(VENVS) build dist *.egg-info t7fast/*/*.so

$(VENVS)/%/.created:
	$(PYTHON) -m venv $(@D)
	$(@D)/bin/python -m pip install -q "pip>=25.1"
	touch $@

$(VENVS)/demo/.installed: $(VENVS)/demo/.created $(CORE_SOURCES) pyproject.toml
	$(@D)/bin/python -m pip install -q -e .
	touch $@

$(VENVS)/dev/.installed: $(VENVS)/dev/.created $(CORE_SOURCES) pyproject.toml
	$(@D)/bin/python -m pip install -q --group test --group lint --group bench -e .
	touch $@

$(VENVS)/tools/.installed: $(VENVS)/tools/.created pyproject.toml
	$(@D)/bin/python -m pip install -q --group build --group core-test
	touch $@
