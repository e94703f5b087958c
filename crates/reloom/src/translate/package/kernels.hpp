// Made by `reloom translate --package`. `manifest.json` describes each kernel, and what the host must change for it.
#pragma once

#include <hip/hip_runtime_api.h>

#include <cstddef>
#include <cstring>
#include <map>
#include <mutex>
#include <string>
#include <type_traits>
#include <utility>

// A program with several packages gives each a namespace of its own.
#ifndef RELOOM_NAMESPACE
#define RELOOM_NAMESPACE translated
#endif

namespace RELOOM_NAMESPACE {

// What CUDA has between <<< and >>>.
struct Launch {
  dim3 grid, block;
  unsigned shared_bytes = 0;
  hipStream_t stream = nullptr;
};

// A parameter whose type the header cannot name. It takes any value of just that size.
template <std::size_t size>
struct Bytes {
  template <typename T, typename = std::enable_if_t<sizeof(T) == size && std::is_trivially_copyable_v<T>>>
  Bytes(const T& value) {
    std::memcpy(bytes, &value, size);
  }
  unsigned char bytes[size];
};

// Loads each module on the current device when it is first used there. Its variables last as long as this object.
class Library {
 public:
  // `folder` is the package's, which has a folder for each GPU.
  explicit Library(std::string folder) : folder_(std::move(folder)) {}
  Library(const Library&) = delete;
  Library& operator=(const Library&) = delete;
  ~Library() {
    for (const auto& loaded : modules_) (void)hipModuleUnload(loaded.second);
  }

  // FUNCTIONS

 private:
  hipError_t Load(int number, hipModule_t* module) {
    int device;
    if (hipError_t error = hipGetDevice(&device)) return error;
    auto known = modules_.find({device, number});
    if (known != modules_.end()) return *module = known->second, hipSuccess;
    hipDeviceProp_t properties;
    if (hipError_t error = hipGetDeviceProperties(&properties, device)) return error;
    std::string gpu = properties.gcnArchName;
    std::string path = folder_ + "/" + gpu.substr(0, gpu.find(':')) + "/module" + std::to_string(number) + ".hsaco";
    if (hipError_t error = hipModuleLoad(module, path.c_str())) return error;
    modules_[{device, number}] = *module;
    return hipSuccess;
  }

  hipError_t Find(int number, const char* symbol, hipFunction_t* function) {
    std::lock_guard<std::mutex> lock(mutex_);
    hipModule_t module;
    if (hipError_t error = Load(number, &module)) return error;
    auto known = functions_.find({module, symbol});
    if (known != functions_.end()) return *function = known->second, hipSuccess;
    if (hipError_t error = hipModuleGetFunction(function, module, symbol)) return error;
    functions_[{module, symbol}] = *function;
    return hipSuccess;
  }

  hipError_t Start(int number, const char* symbol, const Launch& how, void** arguments) {
    hipFunction_t function;
    if (hipError_t error = Find(number, symbol, &function)) return error;
    return hipModuleLaunchKernel(function, how.grid.x, how.grid.y, how.grid.z, how.block.x, how.block.y, how.block.z,
                                 how.shared_bytes, how.stream, arguments, nullptr);
  }

  hipError_t StartCooperative(int number, const char* symbol, const Launch& how, void** arguments) {
    hipFunction_t function;
    if (hipError_t error = Find(number, symbol, &function)) return error;
    return hipModuleLaunchCooperativeKernel(function, how.grid.x, how.grid.y, how.grid.z, how.block.x, how.block.y,
                                            how.block.z, how.shared_bytes, how.stream, arguments);
  }

  hipError_t Locate(int number, const char* symbol, void** address, std::size_t* bytes) {
    std::lock_guard<std::mutex> lock(mutex_);
    hipModule_t module;
    std::size_t unwanted;
    if (hipError_t error = Load(number, &module)) return error;
    return hipModuleGetGlobal(address, bytes ? bytes : &unwanted, module, symbol);
  }

  std::string folder_;
  std::mutex mutex_;
  std::map<std::pair<int, int>, hipModule_t> modules_;
  std::map<std::pair<hipModule_t, const char*>, hipFunction_t> functions_;
};

}  // namespace RELOOM_NAMESPACE
