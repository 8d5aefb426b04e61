# Each target sets up what it needs in .venv. Only Python and a C compiler are required.
PYTHON ?= python3
BIN := .venv/bin
NATIVE := $(shell find src -name '*.pyx' -o -name '*.pxd' -o -name '*.[ch]')

# Packages are installed uncompiled, so each process would otherwise compile all that it imports.
unexport PYTHONDONTWRITEBYTECODE

CHECKS := check-install check-clang check-sanitizers check-neon check-windows check-macos

.PHONY: demo test lint bench survey charts clean $(CHECKS) check-newest check-lowest

demo: .venv/built .venv/group-demo
	$(BIN)/python examples/demo.py

# Each worker has a core, so BLAS threads would only wait for each other.
test: .venv/built .venv/group-test
	OPENBLAS_NUM_THREADS=1 $(BIN)/pytest -q -n auto --maxprocesses 4 --dist loadgroup

lint: .venv/built .venv/group-lint
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	PATH="$(abspath $(BIN)):$$PATH" cython-lint $(filter %.pyx %.pxd,$(NATIVE))
	$(BIN)/mypy

# OPENBLAS_CORETYPE and OPENBLAS_L2_SIZE would slow the peers. ONLY="..." is passed to pytest -k,
# and such a partial report goes to build/. adelie asks for NumPy 1, but works with 2. Where it
# does not install, its races are skipped.
bench: .venv/built .venv/group-bench
	mkdir -p build
	-$(BIN)/pip install -q --no-compile --no-deps adelie
	env -u OPENBLAS_CORETYPE -u OPENBLAS_L2_SIZE $(BIN)/pytest benchmarks -q -k "$(ONLY)" \
		-W default --benchmark-quiet --benchmark-json build/benchmarks.json
	$(BIN)/python benchmarks/report.py build/benchmarks.json $(if $(ONLY),build,docs)/benchmarks.md

# ARGS="--seed 7 --case 12" profiles one call again.
survey: .venv/built .venv/group-bench
	cd benchmarks && env -u OPENBLAS_CORETYPE -u OPENBLAS_L2_SIZE ../$(BIN)/python -m survey $(ARGS)

charts: .venv/built .venv/group-test
	$(BIN)/python tools/draw_charts.py

# docs/platforms.md says what each of these shows, and which system packages it needs.
$(CHECKS): .venv/built .venv/group-test
	PYTHON=$(BIN)/python tools/$@.sh

# These two fetch a Python of their own.
check-newest check-lowest:
	tools/$@.sh

clean:
	rm -rf .venv build src/*.egg-info $(shell find src -name '*.so' -o -name '*.pyd')

.venv/created:
	$(PYTHON) -m venv .venv
	$(BIN)/pip install -q "pip>=25.1"
	touch $@

.venv/built: .venv/created pyproject.toml setup.py $(NATIVE)
	$(BIN)/pip install -q --no-compile -e ".[all]"
	touch $@

.venv/group-%: .venv/created pyproject.toml
	$(BIN)/pip install -q --no-compile --group $*
	touch $@
