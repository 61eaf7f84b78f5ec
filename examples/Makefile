# graphtool as a build step. A failed step leaves no half-written target behind.

all: build/deployed.pb build/deployed.pbtxt

build/fetchable.pb: classifier.pbtxt | build
	graphtool strip-retvals $< -v -o $@

build/inference.pb: build/fetchable.pb
	graphtool prune $< --fetch scores -v -o $@

build/deployed.pb: build/inference.pb
	graphtool encapsulate $< --scope hidden --scope head -v -o $@

# The same graph as text, in one step.
build/deployed.pbtxt: classifier.pbtxt | build
	graphtool run $< --fetch scores strip-retvals prune encapsulate --scope hidden --scope head -o $@

build:
	mkdir -p $@

clean:
	rm -rf build

.PHONY: all clean
