#include <sys/prctl.h>
#include <unistd.h>

#include <filesystem>
#include <fstream>

#include "base/fail.hpp"
#include "cuda/handles.hpp"
#include "cudaring/gpu.hpp"

namespace cudaring {
namespace {

bool has_nvidia_pci_gpu() {
  const auto first_word = [](const std::filesystem::path& file) {
    std::string word;
    std::ifstream(file) >> word;
    return word;
  };
  constexpr std::string_view nvidia = "0x10de";
  constexpr std::string_view display_controller = "0x03";
  std::error_code error;
  for (std::filesystem::directory_iterator device("/sys/bus/pci/devices", error), end;
       device != end; device.increment(error)) {
    if (first_word(device->path() / "vendor") == nvidia &&
        first_word(device->path() / "class").starts_with(display_controller)) {
      return true;
    }
  }
  return false;
}

/// Why CUDA cannot open its device files. Empty if it can.
std::string diagnose_device_files() {
  for (const char* const file : {"/dev/nvidiactl", "/dev/nvidia-uvm"}) {
    if (access(file, R_OK | W_OK) == 0) continue;
    if (const int error = errno; error != ENOENT) {
      return fmt::format(
          "This process cannot open {}: {}. Add its user to that file's group, and let its unit or "
          "container use the device",
          file, explain_errno(error));
    }
    // CUDA makes its device files on first use, by running the setuid program nvidia-modprobe.
    const bool no_new_privileges = prctl(PR_GET_NO_NEW_PRIVS, 0, 0, 0, 0) == 1;
    return fmt::format(
        "{} is missing{}. Run `nvidia-modprobe -c 0 -u` as root first, or start the container with "
        "--gpus all",
        file, no_new_privileges ? ", and NoNewPrivileges keeps CUDA from making it" : "");
  }
  return {};
}

/// See GpuSurvey::diagnosis. For when no GPU can be used.
std::string diagnose(const GpuSurvey& survey) {
  const char* const visible = std::getenv("CUDA_VISIBLE_DEVICES");
  if (visible && (*visible == '\0' || std::string_view(visible) == "-1")) return {};
  const bool has_module =
      access("/proc/driver/nvidia", F_OK) == 0 || access("/dev/nvidiactl", F_OK) == 0;
  if (!has_module) {
    if (!has_nvidia_pci_gpu()) return {};
    return "NVIDIA's kernel module is not loaded. Install the driver, and run `modprobe nvidia`";
  }
  if (std::string files = diagnose_device_files(); !files.empty()) return files;
  if (survey.driver_version == 0)
    return "Install the driver's libraries, or give the container the capability `compute`";
  if (visible) return fmt::format("CUDA_VISIBLE_DEVICES is {}. Check that it names a GPU", visible);
  return "Check nvidia-smi. After an update of the driver, reboot";
}

}  // namespace

GpuSurvey survey_gpus() {
  const cuda::Driver& driver = cuda::load_driver();
  GpuSurvey survey{.problem = driver.problem};
  if (cuda::invoke(driver.cuDriverGetVersion, &survey.driver_version) != CUDA_SUCCESS) {
    survey.driver_version = 0;
  }
  if (survey.problem.empty()) {
    int count = 0;
    CUDA_CALL(cuDeviceGetCount, &count);
    for (int index = 0; index < count; ++index) {
      survey.gpus.push_back({index, cuda::name_of(index), cuda::uuid_of(index)});
    }
    if (count == 0) survey.problem = "the driver sees no device";
  }
  if (survey.gpus.empty()) survey.diagnosis = diagnose(survey);
  return survey;
}

std::string gpu_fallback_warning() {
  const GpuSurvey survey = survey_gpus();
  if (survey.diagnosis.empty()) return {};
  return printable(
      fmt::format("Sharing frames in host memory, although this machine has an NVIDIA GPU: {}. {}",
                  survey.problem, survey.diagnosis));
}

}  // namespace cudaring
