# For find_package(cgen CONFIG PATHS <what `cgen --cmake-dir` prints>).
include("${CMAKE_CURRENT_LIST_DIR}/cgen.cmake")
