verifyop_library(report SOURCES detail_lines.cc report.cc DEPS verifyop_dialects verifyop_judge)
