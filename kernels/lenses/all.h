// Every lens. Exported functions hold a lens's index, so new ones go at the end.
#pragma once

#include "lenses/distorted_fisheye.h"
#include "lenses/distorted_pinhole.h"
#include "lenses/equirectangular.h"
#include "lenses/fisheye.h"
#include "lenses/orthographic.h"
#include "lenses/pinhole.h"
#include "math/list.h"

namespace jax_splat {

using Lenses =
    List<Pinhole, Orthographic, Fisheye, Equirectangular, DistortedPinhole, DistortedFisheye>;

}  // namespace jax_splat
