#pragma once

#include <optional>

#include "tuner/search/encoding.h"
#include "tuner/search/random.h"

namespace tctune::search {

// Draws points of a space without taking them, and shows the encoding each choice on the way. A
// draw gives nothing at a dead end.
class CandidateSource {
 public:
  CandidateSource(const Exploration& exploration, Encoding& encoding, Random& random)
      : exploration_(exploration), encoding_(encoding), random_(random) {}

  // Anywhere in the space, though half of the time near the default mapping.
  Chooser scattering();
  std::optional<Point> scatter() { return walk(scattering()); }

  // The point of this space that is nearest to a point from elsewhere.
  std::optional<Point> adapt(const Point& guide);

  // Changes a few of the parent's choices. The later ones adapt to what is then offered.
  std::optional<Point> vary(const Point& parent);

 private:
  std::optional<Point> walk(const Chooser& chooser);
  int64_t another_value(const Choice& choice, int64_t current);

  const Exploration& exploration_;
  Encoding& encoding_;
  Random& random_;
};

}  // namespace tctune::search
