// The buffers of each operation. This is the only place that names them and gives their shapes.
#pragma once

#include "binding/plan.h"
#include "binding/table.h"
#include "stages/additive.h"
#include "stages/weights.h"

namespace jax_splat {

inline void list_inputs(const Table& table, Inputs& inputs) {
  auto& [scene, cameras, motion] = inputs;
  const int64_t count = table.job.count;
  table.add("means", scene.means, {count, 3}, kSaved);
  table.add("log_scales", scene.log_scales, {count, 3}, kSaved);
  table.add("quats", scene.quats, {count, 4}, kSaved);
  table.add("opacity_logits", scene.opacity_logits, {count}, kSaved);
  table.add("colors", scene.colors, {count, table.job.channels}, kSaved);
  table.add("rest", scene.rest, {count, max(table.job.coefficients - 1, 0), 3}, kSaved);
  table.add("camera_from_world", cameras.poses, {4, 4}, kSaved);
  table.add("focal", cameras.focals, {2}, kSaved);
  table.add("center", cameras.centers, {2}, kSaved);
  table.add("distortion", cameras.distortions, {table.job.options.distortions}, kSaved);
  table.add("fold", cameras.folds, {}, kSaved | kConstant);
  table.add("cone", cameras.cones, {2}, kSaved | kConstant);
  table.add("shutter", cameras.shutters, {6}, kSaved);
  table.add("world_from_part", motion.matrices, {table.job.parts, 4, 4}, kSaved);
  table.add("parts", motion.parts, {count}, kSaved);
}

// All but the colours and the radii, whose roles differ between the two steps.
inline void list_splats(const Table& table, SplatArrays& splats, uint32_t roles) {
  const int64_t count = table.job.count;
  table.add("splats.means", splats.means, {count, 2}, roles);
  table.add("splats.conics", splats.conics, {count, 3}, roles);
  table.add("splats.opacities", splats.opacities, {count}, roles);
  table.add("splats.depths", splats.depths, {count}, roles);
  if (table.job.options.is_sloped())
    table.add("splats.depth_slopes", splats.slopes, {count, 2}, roles);
  for_each_extra(table.job.options.extras, [&](auto output, int index, int) {
    table.add(output.kSplatName, splats.extras[index], {count, output.kValues}, roles);
  });
}

struct Windowed {
  Batched<const int32_t> window;  // Its top and left.
  Batched<float> period;          // Its gradient is the sum of that of "periods".
  Batched<float> rays;            // Only for the operations that make lists.

  void list(const Table& table) {
    table.add("window", window, {2}, kSaved);
    table.add("period", period, {}, kSaved | kConstant);
  }
};

// What the operations that make lists share.
struct Listed : Windowed {
  Stats stats;
  Batched<uint32_t> residuals;

  void list(const Table& table) {
    const ImageSize size = table.job.window;
    Windowed::list(table);
    if (table.job.options.has_rays) table.add("rays", rays, {size.height, size.width, 3}, kSaved);
    table.add("stats.visible", stats.visible, {}, kOutput);
    table.add("stats.invalid", stats.invalid, {}, kOutput);
    table.add("stats.wanted_capacity", stats.wanted_capacity, {}, kOutput);
  }
};

// What the operations that give a picture share. The additive sum has only the first part of it.
template <class FootprintType>
struct Drawn : Listed {
  using Footprint = FootprintType;

  Picture picture;
  Batched<float> background;
  ProbeArrays probe;

  void list(const Table& table) {
    const Job& job = table.job;
    const int64_t count = job.count, height = job.window.height, width = job.window.width;
    // The additive sum's backward pass reads neither its picture nor its lists.
    constexpr uint32_t kKept = Footprint::kOccludes ? kSaved : kInput, kPicture = kOutput | kKept;
    table.add("image", picture.image, {height, width, job.channels}, kPicture);
    Listed::list(table);
    table.add("residuals", residuals, {binned_bytes_per_view(job) / 4}, kResiduals | kKept);
    if (!Footprint::kOccludes) return;

    table.add("alpha", picture.alpha, {height, width}, kPicture | kOptional);
    if (job.options.has_variance) {
      // The second channel is the sum of the weights times the squared distances from their mean.
      table.add("depth", picture.depth, {height, width, 2}, kPicture | kOptional);
      table.add("mean_depth", picture.mean_depth, {height, width}, kResiduals | kSaved);
    } else if (job.options.depth != Depth::kNone) {
      table.add("depth", picture.depth, {height, width}, kPicture | kOptional);
    }
    for_each_extra(job.options.extras, [&](auto output, int index, int) {
      table.add(output.kName, picture.extras[index], {height, width, output.kChannels},
                kPicture | kOptional);
    });
    table.add("background", background, {job.channels}, kSaved | kConstant);
    table.add("probe.means", probe.means, {count, 2}, kUnread);
    table.add("probe.absolute_means", probe.absolute_means, {count, 2}, kUnread);
    table.add("probe.radii", probe.radii, {count}, kUnread);
    table.add("periods", probe.periods, {count}, kUnread);
    table.add("covered", picture.covered, {height, width}, kResiduals | kSaved);
  }
};

struct Render : Drawn<Projected> {
  Inputs inputs;

  void list(const Table& table) {
    list_inputs(table, inputs);
    Drawn::list(table);
  }
};

struct Project : Windowed {
  using Footprint = Projected;

  Inputs inputs;
  SplatArrays splats;
  Batched<int32_t> radii;
  Batched<bool> invalid;

  void list(const Table& table) {
    const int64_t count = table.job.count;
    Windowed::list(table);
    list_inputs(table, inputs);
    list_splats(table, splats, kOutput);
    // Wide colours pass through unchanged, so they are left to Python.
    if (!table.job.is_wide()) table.add("splats.colors", splats.colors, {count, 3}, kOutput);
    table.add("splats.radii", radii, {count, 2}, kOutput | kSaved);
    table.add("splats.invalid", invalid, {count}, kOutput);
  }
};

struct Rasterize : Drawn<Projected> {
  SplatArrays splats;
  Batched<int32_t> radii;

  void list(const Table& table) {
    const int64_t count = table.job.count;
    list_splats(table, splats, kInput);
    table.add("splats.colors", splats.colors, {count, table.job.channels}, kSaved);
    table.add("splats.radii", radii, {count, 2}, kInput);
    Drawn::list(table);
  }
};

struct AdditiveSum : Drawn<Additive> {
  AdditiveArrays arrays;
  Batched<float> dmax;

  void list(const Table& table) {
    const int64_t count = table.job.count;
    table.add("sigmas", arrays.sigmas, {count, 3}, kSaved);
    table.add("coords", arrays.coords, {count, 2}, kSaved);
    table.add("colors", arrays.colors, {count, table.job.channels}, kSaved);
    table.add("dmax", dmax, {}, kSaved | kConstant);
    Drawn::list(table);
  }
};

struct Weighed : Listed {
  using Footprint = Projected;

  Inputs inputs;

  void list(const Table& table) {
    list_inputs(table, inputs);
    Listed::list(table);
  }
};

struct Contributions : Weighed {
  ContributionArrays arrays;
  Batched<uint32_t> integers;  // Two words for each deterministic sum.

  void list(const Table& table) {
    const Job& job = table.job;
    const int64_t count = job.count, whole_quads = 4 * divide_up<int64_t>(count, 4);
    Weighed::list(table);
    table.add("mask", arrays.mask, {job.window.height, job.window.width}, kInput);
    table.add("total", arrays.total, {whole_quads}, kOutput);
    table.add("largest", arrays.largest, {count}, kOutput);
    table.add("pixels", arrays.pixels, {count}, kOutput);
    if (job.is_deterministic) table.add("integers", integers, {2 * whole_quads}, kOutput);
  }
};

struct Pick : Weighed {
  PickArrays arrays;

  void list(const Table& table) {
    const int64_t height = table.job.window.height, width = table.job.window.width;
    Weighed::list(table);
    table.add("indices", arrays.indices, {height, width, table.job.picks}, kOutput);
    table.add("weights", arrays.weights, {height, width, table.job.picks}, kOutput);
  }
};

}  // namespace jax_splat
