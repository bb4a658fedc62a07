# Every target makes its own virtual environment under .venvs/ and installs what it needs.
PYTHON ?= python3
# Packages are installed without bytecode, so Python has to keep what it compiles on import.
unexport PYTHONDONTWRITEBYTECODE
VENVS := .venvs
CORE_SOURCES := $(wildcard t7fast/*/*.pyx t7fast/*/*.pxd t7fast/*/*.h) setup.py
COMPILED_MODULES := $(subst /,.,$(basename $(wildcard t7fast/*/*.pyx)))
TRANSLATED := build/cython/.translated
FUZZ_SECONDS ?= 1200

.PHONY: demo test lint lint-workflows bench bench-quick test-sanitizers test-wheels test-windows fuzz clean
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

lint-workflows: $(VENVS)/actionlint/bin/actionlint
	$< .github/workflows/*.yml

bench: $(VENVS)/dev/.installed
	$(VENVS)/dev/bin/pytest bench -q $(BENCH_ARGS)

bench-quick:
	$(MAKE) bench BENCH_ARGS="--quick --chart build/quick-chart.svg"

test-wheels: $(TRANSLATED)
	.ci/wheels $(VENVS)/tools $(PYTEST_ARGS)

test-windows: $(TRANSLATED)
	.ci/windows $(VENVS)/tools $(PYTEST_ARGS)

test-sanitizers: $(TRANSLATED)
	.ci/sanitize $(VENVS)/tools test $(PYTEST_ARGS)

fuzz: $(TRANSLATED)
	.ci/sanitize $(VENVS)/tools fuzz $(FUZZ_SECONDS)

clean:
	rm -rf $(VENVS) build dist *.egg-info t7fast/*/*.so

# The C that all builds share. Cython translates a module again only if the C is older than a file that it depends on.
$(TRANSLATED): $(VENVS)/tools/.installed $(CORE_SOURCES)
	$(VENVS)/tools/bin/python setup.py -q --version
	touch $@

$(VENVS)/%/.created:
	$(PYTHON) -m venv $(@D)
	$(@D)/bin/python -m pip install -q "pip>=25.1"
	touch $@

$(VENVS)/demo/.installed: $(VENVS)/demo/.created $(CORE_SOURCES) pyproject.toml
	$(@D)/bin/python -m pip install -q -e .
	touch $@

$(VENVS)/dev/.can-build: $(VENVS)/dev/.created pyproject.toml
	$(@D)/bin/python -m pip install -q --no-compile --group build
	touch $@

$(VENVS)/dev/.can-test: $(VENVS)/dev/.can-build
	$(@D)/bin/python -m pip install -q --no-compile --group test --group lint --group bench
	touch $@

# An isolated build installs Cython afresh, which makes all of the C look out of date.
$(VENVS)/dev/.installed: $(VENVS)/dev/.can-test $(CORE_SOURCES)
	$(@D)/bin/python -m pip install -q --no-build-isolation -e .
	touch $@

$(VENVS)/tools/.installed: $(VENVS)/tools/.created pyproject.toml
	$(@D)/bin/python -m pip install -q --no-compile --group build --group core-test
	touch $@

$(VENVS)/actionlint/bin/actionlint:
	micromamba create -y -q -p $(abspath $(VENVS))/actionlint -c conda-forge actionlint
