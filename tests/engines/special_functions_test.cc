// The expected values were computed by mpmath with 60 digits.

#include "engines/ops/special_functions.h"

#include <gtest/gtest.h>

#include <cmath>
#include <limits>
#include <utility>
#include <vector>

#include "engines/ops/rounding.h"

namespace verifyop::core {
namespace {

TEST(SpecialFunctionsTest, MatchArbitraryPrecisionValuesInEachBranch) {
  const std::vector<std::pair<double, double>> results = {
      {Sinc(0.3), 0.8583936913341398},
      {Sinc(-1000.001), 9.999973550457432e-07},
      {Erfcx(-2), 108.94090438997797},
      {Erfcx(3), 0.17900115118138996},
      {Erfcx(40), 0.014100335983377814},
      {ErfInv(1e-09), 8.86226925452758e-10},
      {ErfInv(0.5), 0.4769362762044699},
      {ErfInv(-0.999999), -3.458910737275499},
      {LogNdtr(-50), -1254.8313611394199},
      {LogNdtr(6), -9.865876455243758e-10},
      {Ndtri(1e-30), -11.464024688443615},
      {Ndtri(0.7), 0.5244005127080407},
      {LogGamma(-200.25), -863.066043332368},
      {LogGamma(0.1), 2.252712651734206},
      {LogGamma(30), 71.25703896716801},
      {Digamma(-7.3), 4.33730730551005},
      {Digamma(0.01), -100.56088545786868},
      {Digamma(100), 4.600161852738087},
      {HurwitzZeta(1.5, 0.2), 13.459632324391384},
      {HurwitzZeta(3, -4.25), -61.99063218366379},
      {IncompleteGamma(0.5, 0.1, false), 0.345279153981423},
      {IncompleteGamma(40, 60, false), 0.9974518076963866},
      {IncompleteGamma(3, 30, true), 4.501016648012124e-11},
      {IncompleteGamma(40, 35, true), 0.7801904451746821},
      {ScaledBesselI(0, 3), 0.2430003541618254},
      {ScaledBesselI(1, -20), -0.08750622218328867},
      {ScaledBesselI(1, -30), -0.07191633059864755},
      {ScaledBesselK(0, 1e-06), 13.931456005075459},
      {ScaledBesselK(1, 2), 1.0334768470686886},
      {ScaledBesselK(0, 30), 0.22788666561625373},
  };
  for (const auto& [actual, expected] : results)
    EXPECT_NEAR(actual, expected, 1e-13 * std::abs(expected));
  EXPECT_NEAR(IncompleteGamma(2e5, 200300, true), 0.25103683829482093, 1e-10);
}

TEST(SpecialFunctionsTest, ReturnLimitsAtPolesAndNanOutsideTheDomain) {
  for (const double pole : {ErfInv(1), Ndtri(1), LogGamma(-3), Digamma(-0.0), HurwitzZeta(1, 2),
                            HurwitzZeta(2, -3), ScaledBesselK(0, 0)})
    EXPECT_EQ(pole, kInf);
  for (const double y :
       {ErfInv(1.5), Ndtri(-0.1), Digamma(-2), HurwitzZeta(0.5, 2), HurwitzZeta(2.5, -0.5),
        IncompleteGamma(0, 0, false), ScaledBesselK(1, -1)})
    EXPECT_TRUE(std::isnan(y)) << y;
}

TEST(SpecialFunctionsTest, TerminateAndPropagateNanForExtremeArguments) {
  constexpr double kNan = std::numeric_limits<double>::quiet_NaN();
  for (const double x : {-kInf, -1e308, -1e15 - 0.5, 5e-324, 1e5, 1e308, kInf}) {
    EXPECT_FALSE(IncompleteGamma(x, x, true) > 1) << x;
    EXPECT_FALSE(HurwitzZeta(2, x) < 0) << x;
    EXPECT_FALSE(ScaledBesselI(0, x) > 1) << x;
    EXPECT_TRUE(std::isnan(IncompleteGamma(x, kNan, false))) << x;
  }
}

}  // namespace
}  // namespace verifyop::core
