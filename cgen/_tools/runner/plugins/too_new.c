/* A plugin that every QEMU refuses, saying which version of the interface it has. */
int qemu_plugin_version = 9999;

int qemu_plugin_install(void)
{
    return 1;
}
