// stb_image, stb_image_write, stb_image_resize and stb_dxt.
#include "digest.h"
#include "stb_dxt.h"
#include "stb_image.h"
#include "stb_image_resize.h"
#include "stb_image_write.h"

enum { W = 61, H = 47 };

static uint8_t written[1 << 18];
static int length;

static void append(void *context, void *data, int size) {
  memcpy(written + length, data, size);
  length += size;
}

static int read_some(void *file, char *data, int size) { return fread(data, 1, size, file); }
static void skip(void *file, int count) { fseek(file, count, SEEK_CUR); }
static int is_over(void *file) { return feof(file); }

static void load(int wanted) {
  stbi_io_callbacks io = {read_some, skip, is_over};
  int w, h, n;
  FILE *file = fopen("image", "w+b");
  NEED(fwrite(written, length, 1, file) == 1 && fflush(file) == 0);
  NEED(stbi_info_from_memory(written, length, &w, &h, &n));
  size_t size = w * h * wanted;
  see_and_free(stbi_load_from_memory(written, length, &w, &h, &n, wanted), size);
  see_and_free(stbi_load_16_from_memory(written, length, &w, &h, &n, wanted), 2 * size);
  see_and_free(stbi_loadf_from_memory(written, length, &w, &h, &n, wanted), 4 * size);
  see_and_free(stbi_load("image", &w, &h, &n, wanted), size);
  see_and_free(stbi_load_16("image", &w, &h, &n, wanted), 2 * size);
  see_and_free(stbi_loadf("image", &w, &h, &n, wanted), 4 * size);
#define AGAIN(call) (rewind(file), call)
  see_and_free(AGAIN(stbi_load_from_file(file, &w, &h, &n, wanted)), size);
  see_and_free(AGAIN(stbi_load_from_file_16(file, &w, &h, &n, wanted)), 2 * size);
  see_and_free(AGAIN(stbi_loadf_from_file(file, &w, &h, &n, wanted)), 4 * size);
  see_and_free(AGAIN(stbi_load_from_callbacks(&io, file, &w, &h, &n, wanted)), size);
  see_and_free(AGAIN(stbi_load_16_from_callbacks(&io, file, &w, &h, &n, wanted)), 2 * size);
  see_and_free(AGAIN(stbi_loadf_from_callbacks(&io, file, &w, &h, &n, wanted)), 4 * size);
  SEE(AGAIN(stbi_info_from_callbacks(&io, file, &w, &h, &n)) + AGAIN(stbi_info_from_file(file, &w, &h, &n)));
  SEE(AGAIN(stbi_is_hdr_from_callbacks(&io, file)) + AGAIN(stbi_is_hdr_from_file(file)));
  SEE(AGAIN(stbi_is_16_bit_from_callbacks(&io, file)) + AGAIN(stbi_is_16_bit_from_file(file)));
  SEE(stbi_info("image", &w, &h, &n) + stbi_is_hdr("image") + stbi_is_16_bit("image"));
  SEE(stbi_is_hdr_from_memory(written, length) + stbi_is_16_bit_from_memory(written, length));
  fclose(file);
  length = 0;
}

static void formats(int n) {
  uint8_t *pixels = picture(W, H, n, 256);
  static float light[W * H * 4];
  for (int i = 0; i < W * H * n; i++)
    light[i] = pixels[i] / 64.f;
  stbi_flip_vertically_on_write(n == 2);
  stbi_set_flip_vertically_on_load(n == 3);
  stbi_write_png_to_func(append, 0, W, H, n, pixels, 0), load(5 - n);
  stbi_write_bmp_to_func(append, 0, W, H, n, pixels), load(n);
  stbi_write_tga_to_func(append, 0, W, H, n, pixels), load(4);
  stbi_write_jpg_to_func(append, 0, W, H, n, pixels, 80 + 4 * n), load(n);
  stbi_write_hdr_to_func(append, 0, W, H, n, light), load(3);
  length = sprintf((char *)written, "P5\n# grey\n%d %d\n255\n", W, H), append(0, pixels, W * H), load(n);
  NEED(stbi_write_png("image", W, H, n, pixels, 0) && stbi_write_bmp("image", W, H, n, pixels));
  NEED(stbi_write_tga("image", W, H, n, pixels) && stbi_write_jpg("image", W, H, n, pixels, 50));
  NEED(stbi_write_hdr("image", W, H, n, light));

  static uint8_t out[4 * 4 * 90 * 70];
  for (int filter = 1; filter <= 5; filter++)
    for (int w = 23, h = 70; w < 100; w += 67, h -= 50) {
      NEED(stbir_resize_uint8_generic(pixels, W, H, 0, out, w, h, 0, n, n == 4 ? 3 : -1, 0, 1 + filter % 4, filter, filter % 2, 0));
      see(out, w * h * n);
      NEED(stbir_resize_float_generic(light, W, H, 0, (float *)out, w, h, 0, n, -1, 0, 1, filter, 0, 0));
      see(out, 4 * w * h * n);
    }
  NEED(stbir_resize_uint8(pixels, W, H, 0, out, 30, 30, 0, n) && stbir_resize_float(light, W, H, 0, (float *)out, 9, 9, 0, n));
  NEED(stbir_resize_uint8_srgb(pixels, W, H, 0, out + 2000, 9, 9, 0, n, -1, 0));
  NEED(stbir_resize_uint16_generic((uint16_t *)pixels, W / 2, H, 0, (uint16_t *)out + 2000, 9, 9, 0, n, -1, 0, 1, 0, 0, 0));
  NEED(stbir_resize_region(pixels, W, H, 0, out + 6000, 9, 9, 0, 0, n, -1, 0, 1, 1, 0, 0, 0, 0, .1f, .2f, .7f, .9f));
  see(out, 8000);
  for (int block = 0; block < 40; block++) {
    stb_compress_dxt_block(out, pixels + 64 * block, block % 2, block % 3);
    stb_compress_bc4_block(out + 16, pixels + 64 * block);
    stb_compress_bc5_block(out + 24, pixels + 64 * block);
    see(out, 40);
  }
  stbi_image_free(pixels);
  show("formats");
}

// Two by two pixels, in codes of three bits with a clear code before each.
static void gif(void) {
  static const uint8_t data[] = {'G', 'I', 'F', '8', '9', 'a', 2, 0, 2, 0, 0x81, 0, 0, 9, 9, 9, 200, 0, 0, 0, 200, 0, 0, 0, 200,
                                 0x2c, 0, 0, 0, 0, 2, 0, 2, 0, 0, 2, 4, 0x04, 0x43, 0x71, 0x05, 0, 0x3b};
  int *delays, w, h, frames, n;
  see_and_free(stbi_load_gif_from_memory(data, sizeof data, &delays, &w, &h, &frames, &n, 4), 16);
  append(0, (void *)data, sizeof data), load(4);
  show("gif");
}

int main(void) {
  stbi_hdr_to_ldr_gamma(2.1f), stbi_hdr_to_ldr_scale(1.5f), stbi_ldr_to_hdr_gamma(2.3f), stbi_ldr_to_hdr_scale(.9f);
  for (int channels = 1; channels <= 4; channels++)
    formats(channels);
  gif();
  int w, h, n;
  NEED(!stbi_load_from_memory((const uint8_t *)"no image at all", 15, &w, &h, &n, 0));
  NEED(!stbi_info_from_memory((const uint8_t *)"no image at all", 15, &w, &h, &n));
  puts(stbi_failure_reason());
}
