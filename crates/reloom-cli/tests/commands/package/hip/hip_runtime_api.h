// As much of HIP's module API as a package's header uses. `runtime.cpp` defines it.
#pragma once

#include <cstddef>

enum hipError_t { hipSuccess, hipErrorFileNotFound, hipErrorNotFound, hipErrorLaunchFailure };
using hipModule_t = struct ihipModule_t*;
using hipFunction_t = struct ihipModuleSymbol_t*;
using hipStream_t = struct ihipStream_t*;

struct dim3 {
  unsigned x, y, z;
  dim3(unsigned x = 1, unsigned y = 1, unsigned z = 1) : x(x), y(y), z(z) {}
};

struct hipDeviceProp_t {
  char gcnArchName[256];
};

hipError_t hipMalloc(void** address, std::size_t bytes);
hipError_t hipGetDevice(int* device);
hipError_t hipGetDeviceProperties(hipDeviceProp_t* properties, int device);
hipError_t hipModuleLoad(hipModule_t* module, const char* path);
hipError_t hipModuleUnload(hipModule_t module);
hipError_t hipModuleGetFunction(hipFunction_t* function, hipModule_t module, const char* symbol);
hipError_t hipModuleGetGlobal(void** address, std::size_t* bytes, hipModule_t module, const char* symbol);
hipError_t hipModuleLaunchKernel(hipFunction_t function, unsigned, unsigned, unsigned, unsigned, unsigned, unsigned,
                                 unsigned shared_bytes, hipStream_t stream, void** arguments, void** extra);
hipError_t hipModuleLaunchCooperativeKernel(hipFunction_t function, unsigned, unsigned, unsigned, unsigned, unsigned,
                                            unsigned, unsigned shared_bytes, hipStream_t stream, void** arguments);
