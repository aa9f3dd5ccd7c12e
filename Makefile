PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin
BUILD_INPUTS := pyproject.toml CMakeLists.txt $(wildcard native/kernels/* native/bindings/*)

# These ask for a second OpenCV wheel, which would overwrite the one that the tests compare with.
WITHOUT_DEPS_test := trackeval
WITHOUT_DEPS_bench := trackers

# The S7 tests need the C++ server in python-snap7 2, which cannot be installed beside version 3.
SNAP7_SERVER := -m pip install --quiet --no-deps --upgrade python-snap7==2.1.0 --target

.PHONY: setup demo demo-station test lint docs bench sanitize test-frameworks test-lowest
.PHONY: wheels test-windows test-arm

# Both demos have the same set-up, so that the extension is compiled only once.
demo: $(VENV)/.with-plc
	$(BIN)/boxwright demo

demo-station: $(VENV)/.with-plc
	$(BIN)/boxwright station --demo

# Sets up for test, lint and docs at once, so that the extension is compiled only once.
setup: | $(BIN)/python
	$(BIN)/python -m pip install --quiet --editable ".[test,lint,docs]"
	$(BIN)/python -m pip install --quiet --no-deps $(WITHOUT_DEPS_test)
	touch $(VENV)/.with-test $(VENV)/.with-lint $(VENV)/.with-docs

test: $(VENV)/.with-test $(VENV)/snap7-2
	$(BIN)/python -m pytest -n auto --dist worksteal

lint: $(VENV)/.with-lint
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

# Open build/manual/index.html. Its search needs a server: python -m http.server -d build/manual
docs: $(VENV)/.with-docs
	$(BIN)/python -m scripts.manual
	$(BIN)/zensical build --clean --strict

# One topic alone: make bench ONLY=nms
bench: $(VENV)/.with-bench $(VENV)/snap7-2
	$(BIN)/python -m benchmarks $(ONLY)

# Fuzzes the RLE kernel, then runs the kernels' tests under ASan and UBSan. Needs GCC.
# The one test that opens a browser is left out: it would inherit the preloaded sanitizer.
SANITIZERS := -fsanitize=address,undefined -fno-sanitize-recover=all
KERNEL_TESTS := tests/boxes tests/masks tests/detections tests/render/test_draw.py \
	tests/detectors/test_prepare.py tests/analysis/test_evaluate.py tests/datasets/test_coco_json.py \
	tests/analysis/test_mask_overlaps.py tests/media/test_image_sizes.py tests/media/test_bayer.py \
	tests/detectors/test_map_models.py tests/metrology/test_widths.py \
	tests/detectors/test_oriented_models.py tests/datasets/test_oriented_labels.py \
	tests/locating/test_fixture_kernel.py tests/quality/test_image_measures.py \
	tests/media/test_mosaic.py tests/sources/cameras/test_buffer_kernels.py
FUZZ_ROUNDS ?= 500000
sanitize:
	mkdir -p build
	$(CXX) -std=c++17 -O1 -g $(SANITIZERS) -Inative -o build/rle_fuzzer \
		native/fuzz/rle_fuzzer.cpp native/kernels/coco_rle.cpp
	build/rle_fuzzer $(FUZZ_ROUNDS)
	$(PYTHON) -m venv .venv-sanitize
	.venv-sanitize/bin/pip install --quiet --editable ".[test]" \
		-Ccmake.define.BOXWRIGHT_SANITIZE=ON -Ccmake.build-type=Debug
	LD_PRELOAD="$$($(CXX) -print-file-name=libasan.so) $$($(CXX) -print-file-name=libstdc++.so)" \
		ASAN_OPTIONS=detect_leaks=0 .venv-sanitize/bin/python -m pytest --capture=sys \
		-k "not review" $(KERNEL_TESTS)

# Checks against the frameworks' own classes. They are gigabytes, so they get their own environment.
# Older releases go into folders of their own, with the older packages that they need.
OLDER := .venv-frameworks/bin/pip install --quiet --no-deps --upgrade --target .venv-frameworks/versions
test-frameworks:
	$(MAKE) VENV=.venv-frameworks .venv-frameworks/.with-frameworks
	.venv-frameworks/bin/pip install --quiet --no-deps ultralytics yolov5 rfdetr supervision==0.29.0
	.venv-frameworks/bin/pip install --quiet --no-deps mmdet mmengine super-gradients ncnn \
		segment-anything inference-core==1.8.3 roboflow-workflows sahi shapely fire
	$(OLDER)/ultralytics-8.3.100 ultralytics==8.3.100
	$(OLDER)/rfdetr-1.3.0 rfdetr==1.3.0 transformers==4.57.1 tokenizers==0.22.1 \
		"huggingface_hub<1" peft==0.17.1 accelerate pycocotools onnxsim onnx_graphsurgeon polygraphy
	.venv-frameworks/bin/python -m pytest tests/frameworks

# The tests, on the lowest version of each dependency that pyproject.toml allows. The tools that
# only the tests use stay as new as those versions let them be. Some alone: TESTS=tests/media
# Old versions use what newer ones of their own dependencies have deprecated, so that is no failure.
LOWEST := .venv-lowest
LOWEST_EXTRAS := detect station plc genicam basler ray
test-lowest:
	$(PYTHON) -m venv --clear $(LOWEST)
	$(LOWEST)/bin/pip install --quiet uv
	$(LOWEST)/bin/uv pip compile --quiet --python $(LOWEST) --resolution lowest-direct --no-deps \
		$(addprefix --extra ,$(LOWEST_EXTRAS)) pyproject.toml --output-file $(LOWEST)/lowest.txt
	$(LOWEST)/bin/uv pip install --quiet --python $(LOWEST) --constraint $(LOWEST)/lowest.txt \
		--editable ".[test]"
	$(LOWEST)/bin/uv pip install --quiet --python $(LOWEST) --no-deps $(WITHOUT_DEPS_test)
	$(LOWEST)/bin/python $(SNAP7_SERVER) $(LOWEST)/snap7-2
	$(LOWEST)/bin/python -m pytest -W ignore::DeprecationWarning $(or $(TESTS),-n auto --dist worksteal)

# Wheels for Linux on x86-64 and arm64 and for Windows, in dist/. These three need Debian 12 on
# x86-64 and micromamba. They install Debian's compilers and emulators, and keep the rest in build/.
PLATFORM_TOOLS := build/platforms/tools
PLATFORMS := $(PLATFORM_TOOLS)/bin/python -m scripts.platforms
wheels: $(PLATFORM_TOOLS)/.made
	$(PLATFORMS) wheels

# Each tests the installed wheel, and then compares the demo's verdicts with those of Linux.
# Some tests alone, without the demo: TESTS=tests/plc
WINDOWS_TESTS := tests/test_files.py tests/test_journal.py tests/test_toml_file.py tests/records \
	tests/test_stopping.py tests/inspection/test_watching.py tests/plc \
	tests/station/test_command.py tests/station/test_running.py
test-windows: $(PLATFORM_TOOLS)/.made
	$(PLATFORMS) test windows $(or $(TESTS),$(WINDOWS_TESTS))
	$(if $(TESTS),,$(PLATFORMS) demo windows)

# qemu takes about ten times as long, so each property gets fewer examples.
test-arm: $(PLATFORM_TOOLS)/.made
	BOXWRIGHT_EXAMPLES=$(or $(BOXWRIGHT_EXAMPLES),20) \
		$(PLATFORMS) test arm64 $(or $(TESTS),$(KERNEL_TESTS))
	$(if $(TESTS),,$(PLATFORMS) demo arm64)

$(PLATFORM_TOOLS)/.made: scripts/platforms/requirements.txt
	$(PYTHON) -m venv $(@D)
	$(@D)/bin/pip install --quiet --requirement $<
	touch $@

$(BIN)/python:
	$(PYTHON) -m venv $(VENV)

$(VENV)/snap7-2: | $(BIN)/python
	$(BIN)/python $(SNAP7_SERVER) $@

$(VENV)/.with-%: $(BUILD_INPUTS) | $(BIN)/python
	$(BIN)/python -m pip install --quiet --editable ".[$*]"
	$(if $(WITHOUT_DEPS_$*),$(BIN)/python -m pip install --quiet --no-deps $(WITHOUT_DEPS_$*))
	touch $@
