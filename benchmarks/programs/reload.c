// reload COUNT LIBRARY: loads the library, calls `work` and unloads it, COUNT times. With
// -DLIBRARY, this is that library.
#include <dlfcn.h>
#include <stdlib.h>

#ifdef LIBRARY
int work(const char* text) { return atoi(text) + 1; }
#else
int main(int argc, char** argv) {
  for (int left = atoi(argv[1]); left > 0; --left) {
    void* library = dlopen(argv[2], RTLD_NOW);
    ((int (*)(const char*))dlsym(library, "work"))("1");
    dlclose(library);
  }
  return 0;
}
#endif
