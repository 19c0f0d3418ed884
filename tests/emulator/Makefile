# Builds $(OUT)/memory/libcuda.so and $(OUT)/race/libcuda.so. See `run`.

KERNELS = ../../kernels
FLAGS = -std=c++20 -g1 -fPIC -fvisibility=hidden -fno-strict-aliasing -fcf-protection=none \
    -mavx2 -mf16c -mfma -ffp-contract=off -Wall -Wextra -Werror -Wno-unknown-pragmas
RUNTIME = driver.cpp races.cpp scheduler.cpp warp.cpp

# Only the kernels are instrumented.
CHECK_memory = -fsanitize=address,alignment,bounds,shift -fno-sanitize-recover=all
CHECK_race = -fsanitize=thread --param tsan-instrument-func-entry-exit=0

.SECONDARY:

$(OUT)/%/kernels.o: $(wildcard $(KERNELS)/*.cu* $(KERNELS)/generated/*.cuh *.h) Makefile
	mkdir -p $(@D)
	g++ $(FLAGS) -O1 $(CHECK_$*) -I$(KERNELS) -I$(KERNELS)/generated -include intrinsics.h \
	    -c -x c++ $(KERNELS)/kernels.cu -o $@

$(OUT)/%/runtime.o: $(RUNTIME) $(wildcard *.h) Makefile
	mkdir -p $(@D)
	g++ $(FLAGS) -O3 -DCHECK_RACES=$(if $(filter race,$*),true,false) -r $(RUNTIME) -o $@

$(OUT)/%/libcuda.so: $(OUT)/%/kernels.o $(OUT)/%/runtime.o
	g++ -shared -Wl,-z,defs $(if $(filter memory,$*),$(CHECK_memory)) $^ -o $@
