// zlib.
#include "digest.h"
#include "zlib.h"

enum { SIZE = 90000 };

static uint8_t packed[2 * SIZE], unpacked[SIZE], window[1 << 15];

static unsigned no_input(void *context, unsigned char **data) { return 0; }
static int output(void *context, unsigned char *data, unsigned size) { return see(data, size), 0; }

static void stream(uint8_t *data, int level, int strategy, int window_bits) {
  z_stream first = {0}, z = {0}, twin;
  gz_header header = {.name = (Bytef *)"name", .hcrc = 1};
  unsigned pending, length;
  int bits;
  NEED(deflateInit2(&first, level, Z_DEFLATED, window_bits, 8, strategy) == Z_OK);
  SEE(deflateSetHeader(&first, &header)), SEE(deflateBound(&first, SIZE)), SEE(deflateTune(&first, 8, 16, 100, 64));
  NEED(deflateCopy(&z, &first) == Z_OK && deflateEnd(&first) == Z_OK);
  z.next_in = data, z.avail_in = SIZE / 2, z.next_out = packed, z.avail_out = sizeof packed;
  SEE(deflate(&z, level % 2 ? Z_PARTIAL_FLUSH : Z_FULL_FLUSH)), SEE(deflatePending(&z, &pending, &bits));
  SEE(deflateParams(&z, 9 - level, Z_DEFAULT_STRATEGY)), SEE(deflateGetDictionary(&z, window, &length));
  z.avail_in += SIZE / 2;
  NEED(deflate(&z, Z_FINISH) == Z_STREAM_END);
  unsigned size = z.total_out;
  see(packed, size), SEE(deflateReset(&z)), SEE(deflateSetDictionary(&z, data, 500)), SEE(deflatePrime(&z, 3, 5)), deflateEnd(&z);

  z = (z_stream){.next_in = packed, .avail_in = size, .next_out = unpacked};
  NEED(inflateInit2(&z, window_bits) == Z_OK);
  header = (gz_header){0}, SEE(inflateGetHeader(&z, &header)), SEE(inflateValidate(&z, 1));
  do
    z.avail_out = SIZE - z.total_out < 7000 ? SIZE - z.total_out : 7000, SEE(inflateMark(&z));
  while (inflate(&z, Z_BLOCK) == Z_OK);
  NEED(memcmp(data, unpacked, SIZE) == 0 && inflateCopy(&twin, &z) == Z_OK && inflateEnd(&twin) == Z_OK);
  SEE(inflateGetDictionary(&z, window, &length)), SEE(inflateCodesUsed(&z)), SEE(inflateReset(&z));
  SEE(inflateSetDictionary(&z, data, 500)), SEE(inflatePrime(&z, 2, 1)), SEE(inflateSyncPoint(&z));
  z.next_in = packed, z.avail_in = size, SEE(inflateSync(&z)), inflateEnd(&z);
  if (window_bits < 0) {
    z = (z_stream){.next_in = packed, .avail_in = size};
    NEED(inflateBackInit(&z, 15, window) == Z_OK && inflateBack(&z, no_input, 0, output, 0) == Z_STREAM_END);
    inflateBackEnd(&z);
  }
}

static void files(const uint8_t *data) {
  char line[100];
  int error;
  gzFile file = gzopen("file.gz", "wb6");
  NEED(file && gzbuffer(file, 4096) == 0);
  SEE(gzputs(file, "a line\n")), SEE(gzprintf(file, "%d lines\n", 2)), SEE(gzputc(file, 'x')), SEE(gzflush(file, Z_SYNC_FLUSH));
  SEE(gzsetparams(file, 2, Z_FILTERED)), SEE(gzwrite(file, data, 30000)), SEE(gzseek(file, 100, SEEK_CUR));
  SEE(gzfwrite(data, 10, 999, file)), SEE(gzclose(file));
  NEED(file = gzopen("file.gz", "rb"));
  see(gzgets(file, line, sizeof line), 7), SEE((gzgetc)(file)), SEE(gzungetc('y', file)), SEE(gzdirect(file));
  SEE(gzread(file, unpacked, 20000)), SEE(gzseek(file, 30000, SEEK_SET)), SEE(gzfread(unpacked + 20000, 10, 5000, file));
  see(unpacked, SIZE), SEE(gztell(file)), SEE(gzoffset(file)), SEE(gzeof(file)), SEE(gzrewind(file));
  gzerror(file, &error), gzclearerr(file), SEE(error), SEE(gzclose(file));
  show("files");
}

int main(void) {
  uint8_t *data = picture(300, 100, 3, 256);
  for (int level = 0; level <= 9; level++)
    stream(data, level, level % 5, (int[]){15, -15, 31}[level % 3]);
  show("streams");
  uLongf size = compressBound(SIZE), room = SIZE;
  NEED(compress(packed, &size, data, SIZE) == Z_OK && uncompress(unpacked, &room, packed, size) == Z_OK);
  SEE(crc32(0, data + 1, SIZE - 1)), SEE(adler32(1, data, SIZE)), SEE(crc32_combine(1, 2, 999)), SEE(adler32_combine(1, 2, 999));
  SEE(crc32_combine_op(1, 2, crc32_combine_gen(77))), SEE(get_crc_table()[9]), SEE(zlibCompileFlags());
  printf("%s %s\n", zlibVersion(), zError(Z_DATA_ERROR));
  files(data);
}
