// `cudaring doctor`: finds out what works on this machine by trying it.
#include <sys/wait.h>

#include <array>

#include "commands.hpp"
#include "cudaring/gpu.hpp"
#include "text.hpp"
#include "trial.hpp"

namespace cudaring::command {
namespace {

class Findings {
 public:
  void ok(const std::string& subject, const std::string& text) { add("ok", subject, text, ""); }

  /// Reports a missing feature that only some uses need. It does not affect the exit status.
  void note(const std::string& subject, const std::string& text, const std::string& remedy) {
    add("note", subject, text, remedy);
  }

  void problem(const std::string& subject, const std::string& text, const std::string& remedy) {
    add("PROBLEM", subject, text, remedy);
    healthy_ = false;
  }

  [[nodiscard]] int report() const { return print(table(rows_)) && healthy_ ? 0 : 1; }

 private:
  void add(const char* level, const std::string& subject, const std::string& text,
           const std::string& remedy) {
    rows_.push_back({level, subject, printable(text)});
    if (!remedy.empty()) rows_.push_back({"", "", "Remedy: " + printable(remedy)});
  }

  Rows rows_;
  bool healthy_ = true;
};

struct Mode {
  SyncMode sync_mode;
  const char* remedy;
};

constexpr std::array<Mode, 3> gpu_modes{{
    {SyncMode::timeline, "Set sync-mode=stream on the producer, or update the driver."},
    {SyncMode::event, "Keep the default sync-mode=timeline, or give both sides one /dev/shm."},
    {SyncMode::stream,
     "Free some GPU memory, and check that nvidia-smi shows the compute mode Default. Until then, "
     "set memory=host on the producer."},
}};

constexpr const char* moved = "frames crossed between two processes, and every byte matched";

void report_driver(const GpuSurvey& survey, Findings& findings) {
  constexpr int oldest_driver = 12000;
  const int number = survey.driver_version;
  const std::string version = fmt::format("CUDA {}.{}", number / 1000, number % 1000 / 10);
  const auto remedy = [&](const char* in_general) {
    return (survey.diagnosis.empty() ? in_general : survey.diagnosis) +
           ". Until then, rings use host memory.";
  };
  if (number == 0) {
    findings.problem("driver", survey.problem,
                     remedy("Install NVIDIA's driver, and start a container with --gpus all"));
    return;
  }
  if (number < oldest_driver) {
    findings.problem("driver", version, "Update to a driver for CUDA 12 or later.");
  } else {
    findings.ok("driver", version);
  }
  if (survey.gpus.empty()) {
    findings.problem(
        "GPU", survey.problem,
        remedy("Check nvidia-smi and CUDA_VISIBLE_DEVICES, and start a container with --gpus all"));
  }
  for (const Gpu& gpu : survey.gpus) {
    findings.ok("GPU " + std::to_string(gpu.index), gpu.name + " (" + gpu.uuid + ")");
  }
}

void report_gpu_mode(const Mode& mode, const std::string& problem, Findings& findings) {
  const std::string subject = "memory=cuda sync-mode=" + std::string(to_string(mode.sync_mode));
  if (problem.empty()) {
    findings.ok(subject, moved);
  } else if (mode.sync_mode == SyncMode::event) {
    findings.note(subject, problem, mode.remedy);
  } else {
    findings.problem(subject, problem, mode.remedy);
  }
}

void report_batches(Memory memory, const std::string& problem, Findings& findings) {
  const bool on_gpu = memory == Memory::cuda;
  const char* const subject = on_gpu ? "kernels" : "batches";
  if (problem.empty()) {
    findings.ok(subject, on_gpu ? "they loaded and made batches, and every byte matched"
                                : "the CPU made batches, and every byte matched");
  } else {
    findings.problem(
        subject, problem,
        "Fix any problem above. If the kernels do not load, update the driver, or "
        "install the wheel or the Debian packages, which serve drivers for CUDA 12.0.");
  }
}

enum class Owner : uint8_t { no_gstreamer, nobody, cudaring, nvcodec, another };

/// Asks gst-inspect-1.0, since only it sees the registry and the tracers as a pipeline would.
Owner owner_of(const std::string& element) {
  // NOLINTNEXTLINE(bugprone-command-processor): the line is made of constants.
  FILE* const inspector = popen(("gst-inspect-1.0 " + element + " 2>/dev/null").c_str(), "r");
  if (!inspector) return Owner::no_gstreamer;
  std::string text;
  for (int byte = 0; (byte = std::fgetc(inspector)) != EOF;) text += static_cast<char>(byte);
  const int status = pclose(inspector);
  constexpr int command_not_found = 127;
  if (WIFEXITED(status) && WEXITSTATUS(status) == command_not_found) return Owner::no_gstreamer;
  if (status != 0) return Owner::nobody;
  // The names of the types, unlike the headings, are not translated.
  if (text.find("GstCudaRing") != std::string::npos) return Owner::cudaring;
  return text.find("GstCudaIpc") != std::string::npos ? Owner::nvcodec : Owner::another;
}

void report_elements(Findings& findings) {
  const Owner plugin = owner_of("cudaringsink");
  if (plugin == Owner::no_gstreamer) {
    findings.note("GStreamer", "gst-inspect-1.0 is not on PATH, so the elements were not checked",
                  "To use them, install GStreamer 1.24 or later. The libraries do not need it.");
    return;
  }
  const char* const find_plugin =
      "Add the folder of libgstcudaring.so to GST_PLUGIN_PATH. If it is there, run "
      "gst-inspect-1.0 on that file to see why it does not load.";
  if (plugin == Owner::cudaring) {
    findings.ok("plugin", "GStreamer finds cudaringsink and cudaringsrc");
  } else {
    findings.problem("plugin", "GStreamer does not find the cudaring plugin", find_plugin);
  }
  for (const char* const name : {"cudaipcsink", "cudaipcsrc"}) {
    const Owner owner = owner_of(name);
    const char* const whose = owner == Owner::nvcodec   ? "is nvcodec's, with another protocol"
                              : owner == Owner::another ? "is another plugin's"
                                                        : "is offered by no plugin";
    if (owner == Owner::cudaring) {
      findings.ok(name, "is cudaring's");
    } else {
      findings.note(name, whose,
                    plugin == Owner::cudaring
                        ? "Put cudaring in GST_TRACERS, or write cudaringsink and cudaringsrc."
                        : "Make GStreamer find the plugin, as above.");
    }
  }
}

}  // namespace

int doctor() {
  // Run the trials first: once a process has loaded the CUDA driver, its forks cannot use CUDA.
  const std::string host_problem = try_ring(Memory::host, SyncMode::timeline);
  std::array<std::string, gpu_modes.size()> gpu_problems;
  std::ranges::transform(gpu_modes, gpu_problems.begin(),
                         [](const Mode& mode) { return try_ring(Memory::cuda, mode.sync_mode); });
  const Memory best = gpu_problems.back().empty() ? Memory::cuda : Memory::host;
  const std::string batch_problem = try_ring(best, gpu_modes.back().sync_mode, Reading::batch);

  Findings findings;
  findings.ok("cudaring", std::string(version()));
  const GpuSurvey survey = survey_gpus();
  report_driver(survey, findings);
  if (host_problem.empty()) {
    findings.ok("memory=host", moved);
  } else {
    findings.problem("memory=host", host_problem,
                     "Raise any limit that this names. Otherwise point TMPDIR at a writable folder "
                     "with a short path. A sandbox has to allow "
                     "Unix sockets and memfd_create.");
  }
  for (size_t i = 0; i < gpu_modes.size() && !survey.gpus.empty(); ++i) {
    report_gpu_mode(gpu_modes[i], gpu_problems[i], findings);
  }
  report_batches(best, batch_problem, findings);
  report_elements(findings);
  return findings.report();
}

}  // namespace cudaring::command
