// A HIP runtime whose GPU is `reloom run`, and whose device memory is the host's. Kernels can only read variables.
//
// Beside each code object, `PATH.symbols` has a line for each variable with its size, and for each kernel with those of
// its parameters.
#include <hip/hip_runtime_api.h>

#include <cstdlib>
#include <cstring>
#include <fstream>
#include <list>
#include <map>
#include <sstream>
#include <string>
#include <vector>

using Memory = std::vector<unsigned char>;

struct ihipModuleSymbol_t {
  ihipModule_t* module;
  std::string symbol;
  std::vector<std::size_t> sizes;
};

struct ihipModule_t {
  std::string path;
  std::map<std::string, ihipModuleSymbol_t> kernels;
  std::map<std::string, Memory> variables;
};

static std::list<Memory> allocations;

hipError_t hipMalloc(void** address, std::size_t bytes) { return *address = allocations.emplace_back(bytes).data(), hipSuccess; }
hipError_t hipGetDevice(int* device) { return *device = 0, hipSuccess; }
hipError_t hipModuleUnload(hipModule_t module) { return delete module, hipSuccess; }

hipError_t hipGetDeviceProperties(hipDeviceProp_t* properties, int) {
  return std::strcpy(properties->gcnArchName, std::getenv("GPU")), hipSuccess;
}

hipError_t hipModuleLoad(hipModule_t* module, const char* path) {
  std::ifstream symbols(std::string(path) + ".symbols");
  if (!symbols) return hipErrorFileNotFound;
  *module = new ihipModule_t{path, {}, {}};
  for (std::string line, kind, symbol; std::getline(symbols, line);) {
    std::istringstream words(line);
    std::vector<std::size_t> sizes;
    words >> kind >> symbol;
    for (std::size_t size; words >> size;) sizes.push_back(size);
    if (kind == "kernel") (*module)->kernels[symbol] = {*module, symbol, sizes};
    else (*module)->variables[symbol].resize(sizes[0]);
  }
  return hipSuccess;
}

hipError_t hipModuleGetFunction(hipFunction_t* function, hipModule_t module, const char* symbol) {
  if (!module->kernels.count(symbol)) return hipErrorNotFound;
  return *function = &module->kernels[symbol], hipSuccess;
}

hipError_t hipModuleGetGlobal(void** address, std::size_t* bytes, hipModule_t module, const char* symbol) {
  if (!module->variables.count(symbol)) return hipErrorNotFound;
  return *address = module->variables[symbol].data(), *bytes = module->variables[symbol].size(), hipSuccess;
}

hipError_t hipModuleLaunchKernel(hipFunction_t function, unsigned gx, unsigned gy, unsigned gz, unsigned bx, unsigned by,
                                 unsigned bz, unsigned shared_bytes, hipStream_t, void** arguments, void**) {
  std::vector<Memory*> buffers;
  std::ofstream launch("launch.json");
  auto buffer = [&](Memory& memory) {
    buffers.push_back(&memory);
    launch << R"("buffer": "u8", "values": [)";
    for (std::size_t i = 0; i < memory.size(); ++i) launch << (i ? "," : "") << +memory[i];
    launch << "]}";
  };
  launch << R"({"kernel": ")" << function->symbol << R"(", "grid": [)" << gx << "," << gy << "," << gz << R"(], "block": [)"
         << bx << "," << by << "," << bz << R"(], "shared": )" << shared_bytes << R"(, "args": [)";
  for (std::size_t i = 0; i < function->sizes.size(); ++i) {
    Memory* target = nullptr;
    for (Memory& it : allocations)
      if (void* start = it.data(); function->sizes[i] == 8 && !std::memcmp(arguments[i], &start, 8)) target = &it;
    launch << (i ? ",{" : "{");
    if (target) {
      buffer(*target);
      continue;
    }
    launch << R"("struct": [)";
    for (std::size_t at = 0; at < function->sizes[i]; ++at)
      launch << (at ? "," : "") << R"({"scalar": "u8", "value": )" << +((unsigned char*)arguments[i])[at] << "}";
    launch << "]}";
  }
  std::size_t written = buffers.size();
  launch << R"(], "variables": [)";
  for (auto& [symbol, memory] : function->module->variables) {
    launch << (symbol == function->module->variables.begin()->first ? "" : ",") << R"({"name": ")" << symbol << R"(", )";
    buffer(memory);
  }
  launch << "]}" << std::flush;
  if (std::system(("\"$RELOOM\" run " + function->module->path + " --launch launch.json --out results").c_str()))
    return hipErrorLaunchFailure;
  for (std::size_t i = 0; i < written; ++i) {
    std::ifstream result("results/buffer" + std::to_string(i) + ".npy", std::ios::binary);
    result.seekg(-(long)buffers[i]->size(), std::ios::end).read((char*)buffers[i]->data(), buffers[i]->size());
  }
  return hipSuccess;
}
