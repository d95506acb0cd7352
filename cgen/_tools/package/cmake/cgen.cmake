# cgen_add_model(<target> <model> [<option of cgen compile>...])
#
# Compiles the model at build time, and again whenever a file that it was made from changes. Its
# sources and headers join <target>, which becomes a static library if it does not exist yet.
# Relative paths start at the current source folder.
if(CMAKE_VERSION VERSION_LESS 3.20)
  message(FATAL_ERROR "cgen_add_model needs CMake 3.20 or later.")
endif()
cmake_policy(PUSH)
cmake_policy(VERSION 3.20)

# The command that was installed with this file comes before any other on the PATH.
find_program(CGEN_EXECUTABLE cgen REQUIRED NO_CMAKE_FIND_ROOT_PATH
  HINTS "${CMAKE_CURRENT_LIST_DIR}/../../../../../../bin"
        "${CMAKE_CURRENT_LIST_DIR}/../../../../../Scripts")

# Turns the path in <variable> into the one that cgen gets. A depfile cannot hold % or =, which
# build servers put into the names of their workspaces, so such a path starts at the binary folder.
function(_cgen_path_for_command variable)
  cmake_path(ABSOLUTE_PATH ${variable} NORMALIZE OUTPUT_VARIABLE path)
  if(path MATCHES "[%=]")
    cmake_path(GET path FILENAME file)
    cmake_path(GET path PARENT_PATH path)
    file(REAL_PATH "${path}" path)
    file(REAL_PATH "${CMAKE_CURRENT_BINARY_DIR}" start)
    file(RELATIVE_PATH path "${start}" "${path}/${file}")
  endif()
  set(${variable} "${path}" PARENT_SCOPE)
endfunction()

function(cgen_add_model target model)
  cmake_path(ABSOLUTE_PATH model NORMALIZE)
  cmake_path(GET model STEM LAST_ONLY name)
  string(REGEX REPLACE "[^A-Za-z0-9_]" "_" name "${name}")
  if(name MATCHES "^[_0-9]")
    string(REGEX MATCH "[^_].*" name "${name}")
    set(name "model_${name}")
  endif()

  list(TRANSFORM ARGN REPLACE "^(--[a-z-]+)=(.*)$" "\\1;\\2" OUTPUT_VARIABLE words)
  set(options "")
  set(previous "")
  set(api "")
  set(plugins "")
  foreach(word IN LISTS words)
    if(previous MATCHES "^--(name|api)$")
      set(${CMAKE_MATCH_1} "${word}")
    elseif(previous STREQUAL "--params")
      _cgen_path_for_command(word)
    elseif(previous STREQUAL "--plugin")
      cmake_path(ABSOLUTE_PATH word NORMALIZE)
      list(APPEND plugins "${word}")
      _cgen_path_for_command(word)
    endif()
    list(APPEND options "${word}")
    set(previous "${word}")
  endforeach()
  if(NOT "--target" IN_LIST options)
    message(FATAL_ERROR "cgen_add_model(${target} ...) needs a core, such as --target cortex-m4.")
  endif()

  set(folder "${CMAKE_CURRENT_BINARY_DIR}/cgen/${target}")
  set(files ${name}.c ${name}.h ${name}_constants.h ${name}_kernels.h ${name}_runtime.h)
  if("--self-test" IN_LIST options)
    list(APPEND files ${name}_self_test.h)
  endif()
  if(api STREQUAL "tvmgen")
    string(TOLOWER "tvmgen_${name}" wrapper)
    list(APPEND files ${wrapper}.c ${wrapper}.h)
  endif()

  set(depfile "${folder}/${name}.d")
  set(source "${model}")
  _cgen_path_for_command(source)
  set(command "${CGEN_EXECUTABLE}" compile "${source}" ${options} --name ${name}
      --output "cgen/${target}" --depfile "cgen/${target}/${name}.d")
  if(plugins)
    # Only compiling tells which custom operators bring C of their own.
    execute_process(COMMAND ${command} WORKING_DIRECTORY "${CMAKE_CURRENT_BINARY_DIR}"
      OUTPUT_QUIET COMMAND_ERROR_IS_FATAL ANY)
    file(STRINGS "${folder}/.cgen-model-${name}" custom REGEX "  ${name}_custom_.*\\.c$")
    list(TRANSFORM custom REPLACE ".*  " "")
    list(APPEND files ${custom})
    set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS "${model}" ${plugins})
  endif()
  list(TRANSFORM files PREPEND "${folder}/")

  # Unchanged files keep their timestamps, so only the depfile can show that the command has run.
  add_custom_command(
    OUTPUT "${depfile}"
    BYPRODUCTS ${files}
    COMMAND ${command}
    WORKING_DIRECTORY "${CMAKE_CURRENT_BINARY_DIR}"
    DEPENDS "${model}" "${CGEN_EXECUTABLE}"
    DEPFILE "${depfile}"
    COMMENT "Compiling the model ${name}"
    VERBATIM)
  add_custom_target(${target}_${name}_sources DEPENDS "${depfile}")

  if(NOT TARGET ${target})
    add_library(${target} STATIC)
  endif()
  add_dependencies(${target} ${target}_${name}_sources)
  target_sources(${target} PRIVATE ${files})
  set_source_files_properties(${files} TARGET_DIRECTORY ${target} PROPERTIES GENERATED TRUE)
  target_include_directories(${target} PUBLIC "$<BUILD_INTERFACE:${folder}>")
  # As properties, these suit either form of target_link_libraries. Zephyr links its own C library.
  if(CMAKE_C_COMPILER_ID MATCHES "^(GNU|Clang)$" AND NOT MSVC AND NOT DEFINED ZEPHYR_BASE)
    set_property(TARGET ${target} APPEND PROPERTY LINK_LIBRARIES m)
    set_property(TARGET ${target} APPEND PROPERTY INTERFACE_LINK_LIBRARIES m)
  endif()
endfunction()

cmake_policy(POP)
