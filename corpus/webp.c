// libwebp, with its vector code and, where it has that too, with its plain code.
#include "digest.h"
#include "src/dsp/cpu.h"
#include "src/webp/decode.h"
#include "src/webp/encode.h"

enum { W = 101, H = 83 };

extern VP8CPUInfo VP8GetCPUInfo;

static int only_neon(CPUFeature feature) { return feature == kNEON; }

static void see_decoded(const WebPDecBuffer *out) {
  if (WebPIsRGBMode(out->colorspace))
    return see(out->u.RGBA.rgba, out->u.RGBA.size);
  const WebPYUVABuffer *planes = &out->u.YUVA;
  see(planes->y, planes->y_size), see(planes->u, planes->u_size), see(planes->v, planes->v_size), see(planes->a, planes->a_size);
}

static void decode(const uint8_t *data, size_t size, int round) {
  int w, h;
  NEED(WebPGetInfo(data, size, &w, &h));
  for (int mode = 0; mode < MODE_LAST; mode++) {
    WebPDecoderConfig config;
    NEED(WebPInitDecoderConfig(&config) && WebPGetFeatures(data, size, &config.input) == VP8_STATUS_OK);
    int variant = (round / 2 + mode) % 6;
    config.output.colorspace = mode;
    config.options = (WebPDecoderOptions){.no_fancy_upsampling = variant == 1, .use_scaling = variant == 2 || variant == 3,
                                          .scaled_width = variant == 2 ? 40 : 130, .scaled_height = variant == 2 ? 31 : 110,
                                          .use_cropping = variant == 4, .crop_left = 4, .crop_top = 6, .crop_width = 30, .crop_height = 20,
                                          .dithering_strength = variant == 5 ? 80 : 0, .alpha_dithering_strength = variant == 5 ? 80 : 0};
    NEED(WebPDecode(data, size, &config) == VP8_STATUS_OK);
    see_decoded(&config.output), WebPFreeDecBuffer(&config.output);
  }
  for (int appends = 0; appends < 2; appends++) {
    WebPIDecoder *decoder = WebPINewRGB(MODE_RGBA, 0, 0, 0);
    for (size_t at = 0, step; at < size; at += step) {
      step = size - at < 300 ? size - at : 300;
      SEE(appends ? WebPIAppend(decoder, data + at, step) : WebPIUpdate(decoder, data, at + step));
    }
    int rows, stride;
    uint8_t *pixels = WebPIDecGetRGB(decoder, &rows, &w, &h, &stride);
    see(pixels, rows * stride), WebPIDelete(decoder);
  }
  see_and_free(WebPDecodeRGBA(data, size, &w, &h), 4 * w * h), see_and_free(WebPDecodeARGB(data, size, &w, &h), 4 * w * h);
  see_and_free(WebPDecodeBGRA(data, size, &w, &h), 4 * w * h), see_and_free(WebPDecodeRGB(data, size, &w, &h), 3 * w * h);
  see_and_free(WebPDecodeBGR(data, size, &w, &h), 3 * w * h);
}

static void edit(const WebPPicture *original) {
  WebPPicture copy, view;
  float distortion[5];
  NEED(WebPPictureCopy(original, &copy));
  WebPBlendAlpha(&copy, 0x336699);
  for (int metric = 0; metric < 3; metric++)
    SEE(WebPPictureDistortion(original, &copy, metric, distortion)), see(distortion, sizeof distortion);
  WebPPictureFree(&copy);
  NEED(WebPPictureCopy(original, &copy) && WebPPictureView(&copy, 2, 2, 20, 20, &view) && WebPPictureIsView(&view));
  WebPCleanupTransparentArea(&copy);
  NEED(WebPPictureCrop(&copy, 2, 4, 70, 60) && WebPPictureRescale(&copy, 45, 77));
  NEED(copy.use_argb ? WebPPictureSharpARGBToYUVA(&copy) && WebPPictureARGBToYUVA(&copy, WEBP_YUV420) : 1);
  NEED(WebPPictureYUVAToARGB(&copy));
  see(copy.argb, 4 * 45 * 77), SEE(WebPPictureHasTransparency(&copy)), WebPPictureFree(&copy);
}

static void encode(int round) {
  int (*importers[])(WebPPicture *, const uint8_t *, int) = {WebPPictureImportRGBA, WebPPictureImportBGRA, WebPPictureImportRGBX,
                                                             WebPPictureImportBGRX, WebPPictureImportRGB, WebPPictureImportBGR};
  int importer = round / 2 % 6, channels = importer < 4 ? 4 : 3;
  uint8_t *pixels = picture(W, H, channels, (int[]){256, 256, 2, 256, 4}[round % 5]);
  WebPConfig config;
  WebPPicture image;
  WebPMemoryWriter writer;
  WebPAuxStats stats;
  NEED(WebPConfigPreset(&config, round % 6, 20 + 10 * (round % 9)) && WebPPictureInit(&image));
  config.lossless = round % 2, config.method = round % 7, config.use_sharp_yuv = round % 8 == 2, config.filter_type = round % 3 > 0;
  config.autofilter = round % 10 == 4, config.alpha_filtering = round % 3, config.alpha_quality = round % 4 ? 100 : 40;
  config.near_lossless = round % 6 == 5 ? 40 : 100, config.preprocessing = round / 4 % 4, config.partitions = round % 4;
  config.target_size = round % 10 == 6 ? 2500 : 0, config.pass = 1 + round % 3, config.exact = round % 3 == 1;
  image.width = W, image.height = H, image.use_argb = round % 4 > 0, image.stats = &stats;
  image.writer = WebPMemoryWrite, image.custom_ptr = &writer, WebPMemoryWriterInit(&writer);
  NEED(WebPValidateConfig(&config) && importers[importer](&image, pixels, W * channels));
  if (round % 3 == 0)
    edit(&image);
  NEED(WebPEncode(&config, &image));
  see(writer.mem, writer.size), SEE(stats.coded_size), decode(writer.mem, writer.size, round);
  WebPMemoryWriterClear(&writer), WebPPictureFree(&image);

  uint8_t *data;
  size_t size = round % 2 ? WebPEncodeLosslessRGB(pixels, 20, 20, W * channels, &data) : WebPEncodeRGB(pixels, 40, 40, W * channels, 50, &data);
  see(data, size), WebPFree(data), free(pixels);
}

int main(void) {
  for (int pass = 0; pass < 2; pass++, VP8GetCPUInfo = only_neon) {
    for (int round = 0; round < 28; round++)
      encode(round);
    show("pictures");
  }
}
