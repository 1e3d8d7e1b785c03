// The trainer's calls. They draw nothing, so they have no job.
#include "binding/targets.h"
#include "stages/stages.h"

namespace jax_splat {
namespace {

void adam(Device& device, Call& call) {
  const int64_t rows = call["is_used"].bytes, bytes = call["values"].bytes;
  if (bytes == 0) return;
  if (rows == 0 || bytes % (rows * sizeof(float)) != 0) Call::refuse("is_used", "has other rows");
  if (call["step"].bytes != sizeof(AdamStep)) Call::refuse("step", "has another size");
  const auto floats = [&](std::string_view name, bool is_updated) {
    const Buffer &given = call[name], *result = call.find(name, "new_");
    if (given.bytes != bytes) Call::refuse(name, "has another size");
    if (is_updated && (!result || result->data != given.data))
      Call::refuse(name, "is not in place");
    return reinterpret_cast<float*>(given.data);
  };
  for_each_row(device, AdamArguments{floats("values", true), floats("firsts", true),
                                     floats("seconds", true), floats("gradient", false),
                                     reinterpret_cast<const bool*>(call["is_used"].data),
                                     reinterpret_cast<const AdamStep*>(call["step"].data), rows,
                                     static_cast<uint32_t>(bytes / sizeof(float) / rows)});
}

void blur_planes(Device& device, Call& call, const Buffer& input, const Buffer& output,
                 int margin) {
  if (input.rank < 2 || input.bytes == 0 || input.precision != Precision::kFloat32)
    Call::refuse(input.name, "holds no float32 planes");
  const int32_t rows = input.shape[input.rank - 2], columns = input.shape[input.rank - 1];
  const BlurArguments a{reinterpret_cast<const float*>(input.data),
                        reinterpret_cast<float*>(output.data),
                        input.bytes / (int64_t{sizeof(float)} * rows * columns),
                        rows,
                        columns,
                        call.attribute("channels", 1, kMaxBlurChannels),
                        margin};
  if (output.bytes != int64_t{sizeof(float)} * a.planes * a.output_rows() * a.output_columns())
    Call::refuse(output.name, "has another size");
  blur(device, a);
}

// Version 3 runs its backward pass through this too, with a margin.
void blur_forward(Device& device, Call& call) {
  blur_planes(device, call, call["planes"], call["blurred"],
              call.attribute("margin", 0, kTaps - 1));
}

void blur_backward(Device& device, Call& call) {
  blur_planes(device, call, call["d_blurred"], call["d_planes"], kTaps - 1);
}

}  // namespace

const Target kAdam{adam}, kBlurForward{blur_forward}, kBlurBackward{blur_backward};

}  // namespace jax_splat
